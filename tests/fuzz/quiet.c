#include "daemon/system/log.h"

/* In place of the daemon's, which would bury the fuzzer's own output. */
void log_line(const char *format, ...)
{
    (void)format;
}
