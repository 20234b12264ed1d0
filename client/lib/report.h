/* Where a failure leaves the library: it becomes a status, and this thread's last error. */
#pragma once

#include "client/stoker.h"
#include "proto/error.h"
#include "proto/wire.h"

stoker_status report(const struct error *err);
stoker_status report_bad_file(const char *path, ProtobufCBinaryData cause);
/* For a file that was read outside a loader, where nothing can replace it. */
stoker_status report_file(const char *path, const char *cause);

/* Leaves this thread a warning for stoker_take_warning(), in place of any earlier one. */
void report_warning(const char *format, ...) PRINTF_LIKE(1);

/* For the internal convention of 1 done, 0 not yet, -1 failed. */
static inline stoker_status report_progress(int result, const struct error *err)
{
    return result < 0 ? report(err) : result ? STOKER_OK : STOKER_AGAIN;
}

/* Always returns -1. */
int error_from_failure(struct error *err, const Pb__Failure *failure);
