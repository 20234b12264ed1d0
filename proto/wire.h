/* The messages of stoker.proto, and the limits that it states. */
#pragma once

#include <stdatomic.h>
#include <string.h>

#include "proto/base.h"
#include "proto/stoker.pb-c.h"

#define PROTOCOL_VERSION 1

#define MAX_SLOTS 64
#define MAX_BATCH_SIZE 65536
#define MAX_BAD_SAMPLES 256    /* named in one Ready */
#define MAX_CHECK_FILES 100000 /* that a check names */
#define MAX_EPOCH UINT32_MAX
#define MAX_POSITION (((uint64_t)1 << 48) - 1)
#define TENSOR_ALIGNMENT 256
#define MAX_UNPACKED_MIB 16 /* two bytes of a message can stand for a whole struct */

/* What a client tells status about itself, at no cost in messages. It may write anything here. */
struct gauges {
    _Atomic uint64_t rank, world_size;
    _Atomic uint64_t epoch, epoch_samples, epoch_taken; /* of this rank */
    _Atomic uint64_t in_pass;                           /* 0 or 1 */
    _Atomic uint64_t taken;                             /* samples of this stream */
    /* Twice the nanoseconds spent waiting for batches. During a wait, it is instead one more than
     * twice the CLOCK_MONOTONIC time at which that total would have been 0. */
    _Atomic uint64_t waited;
};

static inline uint64_t gauge_read(const _Atomic uint64_t *gauge)
{
    return atomic_load_explicit(gauge, memory_order_relaxed);
}

static inline uint64_t gauges_waited_ns(const struct gauges *gauges, int64_t now)
{
    uint64_t word = gauge_read(&gauges->waited), ns = word >> 1;
    return word & 1 ? (uint64_t)now - MIN(ns, (uint64_t)now) : ns;
}

static inline void gauges_set_waiting(struct gauges *gauges, int64_t now, bool waiting)
{
    uint64_t total = gauges_waited_ns(gauges, now);
    gauges->waited = waiting ? ((uint64_t)now - total) << 1 | 1 : total << 1;
}

/* The page that decides who has an offered slot. See Ready in stoker.proto. */
struct tickets {
    _Atomic uint64_t of_slot[MAX_SLOTS];
    struct gauges gauges;
};

/* Of the client claiming an offer and the daemon withdrawing it, exactly one succeeds. */
static inline bool ticket_take(struct tickets *tickets, unsigned slot, uint64_t ticket)
{
    return atomic_compare_exchange_strong(&tickets->of_slot[slot], &ticket, 0);
}

/* Free it with the default allocator. NULL with errno at ENOMEM for want of memory, at E2BIG if it
 * would take more than MAX_UNPACKED_MIB, and otherwise if the bytes are malformed. */
void *wire_unpack(const ProtobufCMessageDescriptor *type, const uint8_t *data, size_t size);

static inline ProtobufCBinaryData wire_text(const char *text)
{
    return (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
}

/* Whether these are names back to back, each ended by a NUL, or nothing. */
static inline bool wire_has_names(ProtobufCBinaryData bytes)
{
    return bytes.len == 0 || bytes.data[bytes.len - 1] == 0;
}

/* The one after `name` among them, the first after NULL, and NULL after the last. */
static inline const char *wire_next_name(ProtobufCBinaryData names, const char *name)
{
    size_t offset = name ? name + strlen(name) + 1 - (const char *)names.data : 0;
    return offset < names.len ? (const char *)names.data + offset : NULL;
}

/* Arguments for "%.*s". */
#define WIRE_TEXT_ARGS(bytes) (int)(bytes).len, (bytes).len ? (const char *)(bytes).data : ""

/* 0 for a type that this release does not know. */
static inline size_t wire_dtype_size(Pb__Dtype dtype)
{
    static const uint8_t sizes[] = {
        [PB__DTYPE__FLOAT16] = 2, [PB__DTYPE__BFLOAT16] = 2, [PB__DTYPE__FLOAT32] = 4,
        [PB__DTYPE__UINT8] = 1,   [PB__DTYPE__INT64] = 8,    [PB__DTYPE__BOOL] = 1,
    };
    return (unsigned)dtype < COUNT_OF(sizes) ? sizes[dtype] : 0;
}
