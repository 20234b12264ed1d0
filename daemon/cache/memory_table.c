/* The memory cache's table of entries by key. Keys are hashes already. */
#include "daemon/cache/segment.h"

#define LEAST_BUCKETS 512
_Static_assert(LEAST_BUCKETS % CACHE_STRIPES == 0, "a bucket belongs to one stripe");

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
    struct stripe *stripe = stripe_of(cache, entry->key);
    pthread_mutex_lock(&stripe->lock);
    link_in(cache, entry);
    pthread_mutex_unlock(&stripe->lock);
    cache->entries++;
}

void table_remove(struct memory_cache *cache, const struct cache_entry *entry)
{
    struct stripe *stripe = stripe_of(cache, entry->key);
    pthread_mutex_lock(&stripe->lock);
    struct cache_entry **link = bucket_of(cache, entry->key);
    while (*link != entry)
        link = &(*link)->next_in_bucket;
    *link = entry->next_in_bucket;
    pthread_mutex_unlock(&stripe->lock);
    cache->entries--;
}

struct cache_entry *table_find(const struct memory_cache *cache, struct identity key)
{
    struct cache_entry *entry = cache->buckets ? *bucket_of(cache, key) : NULL;
    while (entry && !identity_equal(entry->key, key))
        entry = entry->next_in_bucket;
    return entry;
}

void table_prefetch(struct memory_cache *cache, struct identity key)
{
    struct stripe *stripe = stripe_of(cache, key);
    pthread_mutex_lock(&stripe->lock);
    if (cache->buckets)
        __builtin_prefetch(bucket_of(cache, key), 1);
    pthread_mutex_unlock(&stripe->lock);
}

static void replace_buckets(struct memory_cache *cache, struct cache_entry **buckets,
                            uint64_t count)
{
    AUTO_FREE struct cache_entry **old = cache->buckets;
    uint64_t before = cache->bucket_count;
    for (int i = 0; i < CACHE_STRIPES; i++)
        pthread_mutex_lock(&cache->stripes[i].lock);
    cache->buckets = buckets;
    cache->bucket_count = count;
    for (uint64_t i = 0; count && i < before; i++)
        for (struct cache_entry *entry = old[i], *next; entry; entry = next) {
            next = entry->next_in_bucket;
            link_in(cache, entry);
        }
    for (int i = 0; i < CACHE_STRIPES; i++)
        pthread_mutex_unlock(&cache->stripes[i].lock);
}

bool table_fit(struct memory_cache *cache, uint64_t entries)
{
    uint64_t before = cache->bucket_count, count = entries ? MAX(2 * before, LEAST_BUCKETS) : 0;
    if (entries ? entries <= before : !before)
        return true;
    struct cache_entry **buckets = NULL;
    if (count && !budget_try(cache->budget, BUDGET_CACHES, count * sizeof(void *)))
        return before > 0; /* its chains only get longer */
    if (count && !(buckets = calloc(count, sizeof(void *)))) {
        budget_return(cache->budget, BUDGET_CACHES, count * sizeof(void *));
        return before > 0;
    }
    replace_buckets(cache, buckets, count);
    budget_return(cache->budget, BUDGET_CACHES, before * sizeof(void *));
    return true;
}
