/* The index store's slow path: opening, checking, growing and reusing its files. One thread of one
 * daemon does it at a time, while the others go on finding and keeping records. */
#pragma once

#include "daemon/cache/index_store.h"

/* With none of these, the files are only opened and checked. */
struct index_need {
    uint64_t log_bytes;   /* this much room at the cursor */
    uint64_t spare_bytes; /* or this much, if it is easy to have */
    uint64_t bucket_bits; /* a table larger than this one, in which a bucket is full */
};

/* Whether the need was met. After a refusal, all calls fail at once for a few seconds. */
bool index_upkeep(struct index_store *store, struct index_need need);

/* Counts as a refusal. */
void index_refuse(struct index_store *store, const struct error *err);

static inline int64_t index_seconds(const struct index_store *store)
{
    return store->settings.clock ? store->settings.clock() : time(NULL);
}

static inline uint32_t index_minutes(const struct index_store *store)
{
    return (uint32_t)(index_seconds(store) / 60);
}
