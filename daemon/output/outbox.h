/* The way to one client. Sending never fails or calls back: a client that cannot be sent to is
 * dropped later. Loop thread only. */
#pragma once

#include "daemon/access/permit.h"
#include "proto/wire.h"

struct outbox {
    /* Takes over `fd`, which may be -1. */
    void (*send)(struct outbox *outbox, const Pb__DaemonMessage *message, int fd);
};

#define OUTBOX_SEND(outbox, member, CASE, body, fd)                                            \
    (outbox)->send(                                                                            \
        outbox,                                                                                \
        &(Pb__DaemonMessage){.base = PROTOBUF_C_MESSAGE_INIT(&pb__daemon_message__descriptor), \
                             .body_case = PB__DAEMON_MESSAGE__BODY_##CASE,                     \
                             .member = (body)},                                                \
        fd)

static inline Pb__Failure failure_from(const struct error *err, uint64_t request)
{
    Pb__Failure failure = PB__FAILURE__INIT;
    failure.outside_roots = err->code == ERROR_OUTSIDE_ROOTS;
    failure.code = failure.outside_roots ? PB__ERROR_CODE__ERROR_DATASET : (Pb__ErrorCode)err->code;
    failure.message = wire_text(err->message);
    failure.request = request;
    return failure;
}

/* Only its text is kept of a bad sample's error. */
static inline Pb__BadSample bad_sample_from(uint64_t index, const char *cause)
{
    Pb__BadSample sample = PB__BAD_SAMPLE__INIT;
    sample.index = index;
    sample.cause = wire_text(cause);
    sample.outside_roots = strstr(cause, OUTSIDE_TEXT) != NULL;
    return sample;
}

/* `request` is the Request that this ends, or 0. */
static inline void outbox_fail(struct outbox *outbox, const struct error *err, uint64_t request)
{
    Pb__Failure failure = failure_from(err, request);
    OUTBOX_SEND(outbox, failure, FAILURE, &failure, -1);
}
