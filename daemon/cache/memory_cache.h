/* Blobs in the daemon's own memory, inside its budget. Any thread.
 *
 * Shuffled epochs defeat recency, so a shelf that is in use keeps what it has and takes no more
 * once memory is full: a cache that holds a third of the data then hits a third of the time. Room
 * is made from shelves that no stream uses, and then from those that save far less time for their
 * bytes. A window instead overwrites its oldest entries. */
#pragma once

#include "daemon/cache/shelves.h"
#include "daemon/system/budget.h"
#include "proto/list.h"

struct memory_cache {
    struct budget *budget;
    pthread_mutex_t lock;
    pthread_cond_t settled; /* some claim has ended */
    struct list shelves;    /* the one that was last left comes last */
    struct list claims;
    struct cache_entry **buckets;
    uint64_t bucket_count, entries;
};

/* It becomes the budget's way to reclaim memory. */
void memory_cache_init(struct memory_cache *cache, struct budget *budget);

/* Drops every entry, and returns their bytes. What is being read goes when its readers have done.
 */
uint64_t memory_cache_clear(struct memory_cache *cache);

/* Calls `visit`, under the cache's lock, for each shelf that has entries. */
void memory_cache_list(struct memory_cache *cache, shelf_visitor *visit, void *context);
