/* One loader's flow of batches: it turns a Request into work for the pool, as far ahead as the ring
 * has free slots, and offers the results in order. Loop thread only. Workers see a stream through
 * its immutable `source`, and answer by letter. */
#pragma once

#include "daemon/output/outbox.h"
#include "daemon/output/ring.h"
#include "daemon/pipeline/depth.h"
#include "daemon/pipeline/meter.h"
#include "daemon/pipeline/offload/compute.h"
#include "daemon/pipeline/reuse/twins.h"

enum stream_state {
    STREAM_UNOPENED,
    STREAM_OPENING, /* another thread is at work on it */
    STREAM_OPEN,
};

struct stream {
    struct source source;
    struct share share;
    struct ring ring;
    struct compute compute;
    struct reuse reuse;
    struct progress progress;
    uint32_t batch_size;
    struct depth depth;
    unsigned depth_now;  /* less than the depth that it wants, under memory pressure */
    unsigned slot_limit; /* the most that ever was: the client may still count on so many */

    enum stream_state state;
    struct outbox *outbox; /* NULL once closed; it is freed when nothing is in flight */
    struct task closing;
    struct list link; /* in the engine's streams, while open */

    struct request *request; /* the current one, or NULL */
    struct list batches;     /* of that request, in order, not yet offered */
    unsigned in_flight;      /* batches of any request that the pool has, and `resting` */
    struct upload resting;   /* has the GPU free its scratch */
    struct letter rested;

    uv_timer_t timer;        /* for a stream that is idle or starved */
    int patience_ms;         /* how long it may be idle and keep its memory */
    int64_t active_at;       /* when the client or a worker was last heard from */
    int64_t starved_at;      /* since when it has had no memory for a batch, or 0 */
    unsigned *starved_among; /* the count that it is in meanwhile */
    bool interrupted;        /* offers were withdrawn for idleness */
    bool frugal;             /* batches of unforeseen size have outgrown the budget together */
    bool scarce;             /* the budget has refused it a slot */

    /* For status. */
    uint64_t id, samples, batch_count;
    struct meter meter;
    pid_t pid;
    char command[256];
    bool wants_gpu;
    struct gpu_id gpu_id;
    struct error upload_reason; /* why the client has to upload, unless ERROR_NONE */
};

/* In the state STREAM_UNOPENED; opening.h takes it from there. NULL without memory. */
struct stream *stream_new(struct engine *engine, const struct caller *caller,
                          struct outbox *outbox);

/* How many starved streams, itself included, this one competes with for memory. */
static inline unsigned stream_rivals_starved(const struct stream *stream)
{
    return stream->source.engine->starved_streams + stream->source.user->starved_streams;
}

/* These fail only when the client has broken the protocol. */
int stream_request(struct stream *stream, const Pb__Request *request, int fd, struct error *err);
int stream_release(struct stream *stream, const Pb__Release *release, struct error *err);

/* Brings an open stream's meter up to date. */
void stream_measure(struct stream *stream);

/* The outbox is never used again. */
void stream_close(struct stream *stream);
