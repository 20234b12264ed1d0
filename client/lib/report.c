#include "client/lib/report.h"

#include <stdarg.h>
#include <stdio.h>

_Static_assert((int)ERROR_DEVICE == -STOKER_ERROR_DEVICE &&
                   (int)ERROR_DEVICE == PB__ERROR_CODE__ERROR_DEVICE,
               "the three lists of errors must stay in step");

static _Thread_local char last_path[2 * PATH_MAX];
static _Thread_local char last_message[sizeof(last_path) + sizeof(struct error)];
static _Thread_local char last_warning[PATH_MAX + 256];
static _Thread_local bool has_warning;

const char *stoker_version(void)
{
    return STOKER_RELEASE;
}

const char *stoker_error_message(void)
{
    return last_message;
}

const char *stoker_error_path(void)
{
    return last_path;
}

const char *stoker_take_warning(void)
{
    bool had = has_warning;
    has_warning = false;
    return had ? last_warning : NULL;
}

void report_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    has_warning = vsnprintf(last_warning, sizeof(last_warning), format, arguments) > 0;
    va_end(arguments);
}

stoker_status report(const struct error *err)
{
    last_path[0] = 0;
    snprintf(last_message, sizeof(last_message), "%s", err->message);
    return (stoker_status) - (int)err->code;
}

stoker_status report_file(const char *path, const char *cause)
{
    snprintf(last_path, sizeof(last_path), "%s", path);
    snprintf(last_message, sizeof(last_message), "%s: %s", path, cause);
    return STOKER_ERROR_SAMPLE;
}

stoker_status report_bad_file(const char *path, ProtobufCBinaryData cause)
{
    snprintf(last_path, sizeof(last_path), "%s", path);
    snprintf(last_message, sizeof(last_message), "%s: %.*s; pass on_error=\"replace\" to go on",
             path, WIRE_TEXT_ARGS(cause));
    return STOKER_ERROR_SAMPLE;
}

int error_from_failure(struct error *err, const Pb__Failure *failure)
{
    int code = (int)failure->code;
    return error_set(err, code >= ERROR_ARGUMENT && code <= ERROR_DEVICE ? code : ERROR_DAEMON,
                     "%.*s", WIRE_TEXT_ARGS(failure->message));
}
