/* Fits a stream's ring to its depth and to the budget, and keeps the promise that each Ready makes.
 * Loop thread only. */
#pragma once

#include "daemon/pipeline/stream.h"

/* Brings the stream's `depth_now` and `slot_limit` up to date, and frees the slots beyond them. */
void prefetch_review(struct stream *stream);

/* The slot for the next batch, or -1 if the stream is far enough ahead. */
int prefetch_next_slot(struct stream *stream);

/* For Ready.slots. */
unsigned prefetch_promise(struct stream *stream, uint64_t slot_bytes);
