/* The memory cache's insides. Entries lie one after another in segments, which are mapped, charged
 * and evicted whole, so that what is given back really leaves the process. All but where it says so
 * is under the cache's lock. */
#pragma once

#include <stdatomic.h>

#include "daemon/cache/memory_cache.h"

#define ENTRY_ALIGNMENT 64

struct cache_entry {
    _Alignas(ENTRY_ALIGNMENT) struct identity key;
    struct cache_entry *next_in_bucket, *next_in_segment;
    struct segment *segment;
    uint64_t size; /* of the data, which follows */
};

struct segment {
    struct list link; /* on its shelf, oldest first */
    struct memory_cache *cache;
    uint8_t *_Atomic data; /* NULL until segment_map() */
    uint64_t size, used;
    struct cache_entry *entries;
    _Atomic unsigned
        holders; /* its shelf, readers and claims; the last unmaps it, without the lock */
    bool evicted;
};

struct shelf {
    struct list link, segments;
    struct memory_cache *cache;
    _Atomic unsigned users;
    unsigned guests;
    _Atomic uint64_t entries;
    uint64_t bytes;
    uint64_t window;
    double saved_ns, saving_bytes; /* over all entries that it has been offered */
    struct shelf_label label;      /* last, since it is long */
};

static inline struct stripe *stripe_of(struct memory_cache *cache, struct identity key)
{
    return &cache->stripes[key.low % CACHE_STRIPES];
}

void table_insert(struct memory_cache *cache, struct cache_entry *entry);
void table_remove(struct memory_cache *cache, const struct cache_entry *entry);

/* Under the lock of the key's stripe, which is enough. */
struct cache_entry *table_find(const struct memory_cache *cache, struct identity key);
/* Keeps the table's size in step with its entries. False if it could not take one more. */
bool table_fit(struct memory_cache *cache, uint64_t entries);

/* A segment with `size` bytes to spare, or NULL. What it evicts goes on `evicted`. */
struct segment *shelf_find_room(struct shelf *shelf, uint64_t size, struct list *evicted);

/* Without the lock. */
void table_prefetch(struct memory_cache *cache, struct identity key);
uint8_t *segment_map(struct segment *segment); /* its data, or NULL without memory */
void segment_release(struct segment *segment);
void segments_release(struct list *evicted);
