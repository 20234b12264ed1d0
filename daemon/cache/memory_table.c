/* The memory cache's table of entries by key. Keys are hashes already. */
#include "daemon/cache/segment.h"

#define LEAST_BUCKETS 512

static struct cache_entry **bucket_of(const struct memory_cache *cache, struct identity key)
{
    return &cache->buckets[key.low & (cache->bucket_count - 1)];
}

static void link_in(struct memory_cache *cache, struct cache_entry *entry)
{
    struct cache_entry **bucket = bucket_of(cache, entry->key);
    entry->next_in_bucket = *bucket;
    *bucket = entry;
}

void table_insert(struct memory_cache *cache, struct cache_entry *entry)
{
    link_in(cache, entry);
    cache->entries++;
}

void table_remove(struct memory_cache *cache, const struct cache_entry *entry)
{
    struct cache_entry **link = bucket_of(cache, entry->key);
    while (*link != entry)
        link = &(*link)->next_in_bucket;
    *link = entry->next_in_bucket;
    cache->entries--;
}

struct cache_entry *table_find(const struct memory_cache *cache, struct identity key)
{
    struct cache_entry *entry = cache->entries ? *bucket_of(cache, key) : NULL;
    while (entry && !identity_equal(entry->key, key))
        entry = entry->next_in_bucket;
    return entry;
}

bool table_fit(struct memory_cache *cache, uint64_t entries)
{
    uint64_t before = cache->bucket_count, count = entries ? MAX(2 * before, LEAST_BUCKETS) : 0;
    if (entries ? entries <= before : !before)
        return true;
    AUTO_FREE struct cache_entry **old = NULL;
    struct cache_entry **buckets = NULL;
    if (count && !budget_try(cache->budget, BUDGET_CACHES, count * sizeof(void *)))
        return before > 0; /* its chains only get longer */
    if (count && !(buckets = calloc(count, sizeof(void *)))) {
        budget_return(cache->budget, BUDGET_CACHES, count * sizeof(void *));
        return before > 0;
    }
    old = cache->buckets;
    cache->buckets = buckets;
    cache->bucket_count = count;
    for (uint64_t i = 0; count && i < before; i++)
        for (struct cache_entry *entry = old[i], *next; entry; entry = next) {
            next = entry->next_in_bucket;
            link_in(cache, entry);
        }
    budget_return(cache->budget, BUDGET_CACHES, before * sizeof(void *));
    return true;
}
