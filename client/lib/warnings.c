#include "client/lib/warnings.h"

#include <stdarg.h>
#include <stdio.h>

bool warnings_add(struct warnings *warnings, const char *format, ...)
{
    if (warnings->count == MAX_WARNINGS)
        return false;
    char **place = &warnings->waiting[(warnings->first + warnings->count) % MAX_WARNINGS];
    va_list arguments;
    va_start(arguments, format);
    bool added = vasprintf(place, format, arguments) >= 0;
    va_end(arguments);
    warnings->count += added;
    return added;
}

const char *warnings_take(struct warnings *warnings)
{
    free(TAKE(warnings->taken));
    if (warnings->count > 0) {
        warnings->taken = warnings->waiting[warnings->first];
        warnings->first = (warnings->first + 1) % MAX_WARNINGS;
        warnings->count--;
    }
    return warnings->taken;
}

void warnings_clear(struct warnings *warnings)
{
    while (warnings_take(warnings))
        continue;
}
