#include "daemon/system/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "proto/text.h"

static bool capped; /* set before any thread starts */

void log_cap(void)
{
    capped = true;
}

void log_line(const char *format, ...)
{
    char text[2048], safe[sizeof(text)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    struct stat status;
    if (capped && fstat(STDERR_FILENO, &status) == 0 && (uint64_t)status.st_size >= MIB &&
        ftruncate(STDERR_FILENO, 0) < 0)
        return;
    dprintf(STDERR_FILENO, "stokerd: %s\n", printable(safe, sizeof(safe), text));
}
