/* Streams that want the same finished samples, such as the jobs of a sweep: which of them keep
 * theirs for the others, and for how long. Nobody ever waits for a twin. Loop thread only. */
#pragma once

#include "daemon/dataset/order.h"

struct stream;

/* Where a stream has got to. Zeroed, nothing is known. */
struct progress {
    uint64_t seed, stride, rank;
    uint32_t epoch;
    bool shuffle;
    int64_t begun, end; /* in this rank's samples, from the start of the epoch */
};

struct progress progress_of(const struct order *order, uint64_t samples_begun);

/* Whenever a stream has moved on, or has left. */
void twins_update(struct stream *stream);
