#include "proto/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* The cause is worth more than the end of a long path, so it is the text that gets cut. */
static void join(struct error *err, const char *format, va_list arguments, const char *cause)
{
    size_t cause_size = cause ? strnlen(cause, sizeof(err->message) * 3 / 4) + 2 : 0;
    vsnprintf(err->message, sizeof(err->message) - cause_size, format, arguments);
    if (cause)
        snprintf(strchr(err->message, 0), cause_size + 1, ": %s", cause);
}

void error_format(struct error *err, enum error_code code, int number, const char *format, ...)
{
    char text[128];
    va_list arguments;
    va_start(arguments, format);
    err->code = code;
    join(err, format, arguments, number ? strerror_r(number, text, sizeof(text)) : NULL);
    va_end(arguments);
}

void error_prepend(struct error *err, const char *format, ...)
{
    struct error cause = *err;
    va_list arguments;
    va_start(arguments, format);
    join(err, format, arguments, cause.message);
    va_end(arguments);
}
