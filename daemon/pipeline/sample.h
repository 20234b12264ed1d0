/* One attempt at a small group of samples: open, read, decode, transform, store. */
#pragma once

#include "daemon/pipeline/reuse/recall.h"
#include "daemon/pipeline/sweeps/census.h"

enum indexing {
    INDEXING_BUILT,
    INDEXING_FOUND,
    INDEXING_DECLINED,
    INDEXING_NOT_KEPT,
    INDEXING_COUNT,
};

struct sample {
    uint64_t index;
    struct draws draws;
    struct piece *pieces;          /* where the transform's results go, or NULL */
    struct ingredient *ingredient; /* with pieces, if the plan mixes samples */
    struct script *script;         /* with pieces, if the GPU finishes the batch */
    struct census *census;         /* taken in their place; with neither, it is only indexed */

    enum indexing indexing; /* after a success with neither */
    struct error error;     /* ERROR_NONE after a success */
    uint64_t wanted;        /* if not 0, it failed only for want of this much work memory */

    struct sample_source where;
    struct file file;
    struct note note;
    uint8_t *bytes; /* the first `size` of the sample */
    uint64_t size;
    struct recall recall;
    struct kept finished; /* in the window */
    unsigned setbacks;    /* how often its note has proved stale */
    bool narrowed;        /* after a success: see struct decoder */
    bool uncached;        /* what it holds of the caches may be the memory that it lacks */
    bool identified;      /* `recall` has its identity */
    bool in_window;       /* other streams may have made it, or want it */
};

/* The worker's arena is empty before and after. A sample that fails spares the others. */
void samples_load(const struct source *source, struct worker *worker, struct sample *samples,
                  size_t count);

#define MAX_RETRIES 3

/* In microseconds, and longer each time. */
static inline unsigned pause_before(unsigned retry)
{
    return 10000 << 2 * retry;
}

/* Tries a failed sample again, alone: with its memory reserved, or after a pause if the system
 * failed. A bad file is left as it is. */
void sample_retry(const struct source *source, struct worker *worker, struct sample *sample);
