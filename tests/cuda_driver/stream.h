/* Streams and the work queued on them. All unfinished work lies in one list, in the order of its
 * tickets. Each busy stream has a thread, which runs its next piece once nothing that must come
 * first is left in the list. */
#pragma once

#include "tests/cuda_driver/driver.h"

enum stream_type {
    NON_BLOCKING,
    BLOCKING,
    LEGACY
};

/* A STREAM or a DEFAULT_STREAM. */
struct stream {
    struct object object;
    enum stream_type type;
    uint64_t owner;  /* the thread, for a per-thread default stream */
    uint64_t random; /* decides its delays */
    struct {
        CUstreamCaptureStatus status;
        CUstreamCaptureMode mode;
        uint64_t thread;
    } capture;
};

/* The work up to a ticket, on one stream or (stream 0) in a whole context. All zero: no work. */
struct fence {
    int gpu;
    uint64_t stream, ticket;
};

/* Work needs nothing of its stream once it is queued, so it may outlive it. */
struct work {
    void (*run)(struct work *work); /* optional; called with the lock held */
    bool slow;                      /* waits out a delay first */
    struct fence after;             /* what it waits for, beyond the order of streams */

    /* The memory that it uses, as host addresses, and what `run` needs besides. */
    void *target;
    const void *source;
    size_t size;
    size_t source_size; /* if it is not `size` */
    uint64_t module;    /* a kernel's */
    void *staging;      /* freed with the work */
    bool pinned_source;
    uint64_t value; /* the digest of a pinned source, or what to fill with */
    CUhostFn function;
    void *data;

    /* Set by work_submit. */
    struct work *next;
    const char *creator;
    struct fence place;
    enum stream_type type;
    uint64_t delay_us;
};

/* stream.c */

/* Also resolves the default streams, in the current context. */
CUresult stream_find(CUstream handle, struct stream **stream);

/* work.c */

/* Queues a copy of `work`, or drops it if the stream is capturing. Takes over its staging. */
CUresult work_submit(struct stream *stream, const struct work *work);
/* The first unfinished work (`previous` is NULL), or the next. */
struct work *work_next(const struct work *previous);
/* For memory that is going away. If work still needs it, that is a sticky error. */
void work_check_unused(const void *memory, size_t size);

struct fence fence_stream(const struct stream *stream);
struct fence fence_context(int gpu);
bool fence_is_done(struct fence fence);
/* Lets go of the lock, so any object may be gone afterwards. */
CUresult fence_wait(struct fence fence);

/* launch.c */

/* Until no kernel is in the middle of running. It keeps the lock, so no other can start. */
void kernels_wait(void);

/* capture.c. A check that fails invalidates the captures in its way. */

static inline bool is_capturing(const struct stream *stream)
{
    return stream->capture.status != CU_STREAM_CAPTURE_STATUS_NONE;
}

CUresult capture_check_unsafe_call(void);
CUresult capture_check_context(int gpu);
CUresult capture_check_submit(const struct stream *stream);
CUresult capture_check_wait(struct stream *stream);
CUresult capture_break(struct stream *stream, CUresult error, const char *reason);
