/* Keeps a stream open on some daemon, asks it for whatever follows the cursor, and turns its offers
 * into batches. Whatever breaks (the daemon, an offer, the sharing of GPU memory), it asks again.
 */
#pragma once

#include "client/lib/batch.h"
#include "client/lib/cursor.h"
#include "client/lib/dataset.h"
#include "client/lib/warnings.h"

struct feed {
    stoker_dataset *dataset;
    const struct cursor *cursor;
    struct warnings *warnings;
    Pb__OpenStream open; /* all but the root and the GPU */

    struct link link;
    bool stream_open;
    uint64_t stream_id, openings;
    uint64_t last_request;
    uint64_t request; /* the one whose batches follow the cursor, or 0 */

    struct gpu_port *gpu;       /* NULL for host batches, and before feed_open() */
    bool shares_gpu;            /* this stream's slots are GPU memory */
    struct error upload_reason; /* why sharing is not even asked for, unless ERROR_NONE */
    bool upload_announced;
};

/* The first three members are set. Clear the feed either way. */
int feed_init(struct feed *feed, const char *transform, struct error *err);
void feed_clear(struct feed *feed);

/* The next stream has this transform. After a failure nothing has changed. */
int feed_set_transform(struct feed *feed, const char *transform, struct error *err);

/* The next stream has the batch size that the cursor's options have now. */
void feed_follow_batch_size(struct feed *feed);

/* Returns 1 once a stream is open, or 0 at the deadline. */
int feed_open(struct feed *feed, int64_t deadline, struct error *err);

/* The cursor has jumped. Outside a pass, this stops the daemon's work. */
void feed_restart(struct feed *feed);

/* Tells status where the cursor is, and that it has passed so many more samples. */
void feed_report_progress(struct feed *feed, uint64_t taken);

/* Whether the daemon of the open stream has gone. If so, feed_open() finds the next. */
bool feed_notice_loss(struct feed *feed);

/* Returns 1 with the answer for the cursor's step: a Ready and its batch, or a Failure. */
int feed_receive(struct feed *feed, int64_t deadline, struct incoming *answer, stoker_batch **batch,
                 struct error *err);
