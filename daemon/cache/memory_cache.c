/* The memory cache's entries: finding them, and making each only once. */
#include "daemon/cache/segment.h"
#include "kernels/image.h"

/* Longer than a large photo takes. Whoever has the claim may be stuck on a dead mount. */
#define PATIENCE_NS 500000000

static bool find(struct memory_cache *cache, struct identity key, struct kept *kept)
{
    struct cache_entry *entry = table_find(cache, key);
    if (!entry)
        return false;
    entry->segment->holders++;
    *kept = (struct kept){(uint8_t *)(entry + 1), entry->size, entry->segment};
    return true;
}

bool memory_cache_find(struct memory_cache *cache, struct identity key, struct kept *kept)
{
    struct stripe *stripe = stripe_of(cache, key);
    pthread_mutex_lock(&stripe->lock);
    bool found = find(cache, key, kept);
    pthread_mutex_unlock(&stripe->lock);
    return found;
}

void kept_release(struct kept *kept)
{
    if (kept->segment)
        segment_release(kept->segment);
    *kept = (struct kept){0};
}

static bool is_claimed(const struct stripe *stripe, struct identity key)
{
    LIST_FOR_EACH (at, &stripe->claims)
        if (identity_equal(CONTAINER_OF(at, struct claim, link)->key, key))
            return true;
    return false;
}

enum claiming memory_cache_claim(struct memory_cache *cache, struct identity key, bool patient,
                                 struct claim *claim, struct kept *kept)
{
    int64_t end = clock_ns(CLOCK_REALTIME) + PATIENCE_NS;
    const struct timespec deadline = {end / 1000000000, end % 1000000000};
    struct stripe *stripe = stripe_of(cache, key);
    pthread_mutex_lock(&stripe->lock);
    while (patient && is_claimed(stripe, key))
        patient = pthread_cond_timedwait(&stripe->settled, &stripe->lock, &deadline) == 0;
    enum claiming result = find(cache, key, kept)    ? CLAIM_FOUND
                           : is_claimed(stripe, key) ? CLAIM_BUSY
                                                     : CLAIM_MINE;
    if (result == CLAIM_MINE) {
        *claim = (struct claim){.cache = cache, .key = key};
        list_append(&stripe->claims, &claim->link);
    }
    pthread_mutex_unlock(&stripe->lock);
    return result;
}

static uint64_t span_of(uint64_t size)
{
    return sizeof(struct cache_entry) + round_up(size + ROW_SLACK, ENTRY_ALIGNMENT);
}

/* False if memory was given up, so that another try may do better. */
static bool try_to_reserve(struct claim *claim, uint64_t size, uint64_t saved_ns)
{
    struct list evicted;
    list_init(&evicted);
    __builtin_prefetch(&claim->shelf->segments);
    __builtin_prefetch(&claim->shelf->saved_ns, 1);
    pthread_mutex_lock(&claim->cache->lock);
    claim->shelf->saved_ns += (double)saved_ns;
    claim->shelf->saving_bytes += (double)span_of(size);
    struct segment *segment = shelf_find_room(claim->shelf, span_of(size), &evicted);
    if (segment) {
        claim->room = (struct kept){NULL, size, segment};
        claim->place = segment->used;
        segment->used += span_of(size);
        segment->holders++;
    }
    pthread_mutex_unlock(&claim->cache->lock);
    bool final = segment || list_empty(&evicted);
    segments_release(&evicted);
    return final;
}

void *claim_reserve(struct claim *claim, struct shelf *shelf, uint64_t size, uint64_t saved_ns)
{
    claim->shelf = shelf;
    if (claim->cache && shelf && !try_to_reserve(claim, size, saved_ns))
        try_to_reserve(claim, size, saved_ns);
    uint8_t *data = claim->room.segment ? segment_map(claim->room.segment) : NULL;
    claim->room.data = data ? data + claim->place + sizeof(struct cache_entry) : NULL;
    return claim->room.data;
}

static void end_claim(struct claim *claim)
{
    struct stripe *stripe = stripe_of(TAKE(claim->cache), claim->key);
    pthread_mutex_lock(&stripe->lock);
    list_remove(&claim->link);
    pthread_mutex_unlock(&stripe->lock);
    pthread_cond_broadcast(&stripe->settled);
}

struct kept claim_publish(struct claim *claim)
{
    struct memory_cache *cache = claim->cache;
    struct kept kept = claim->room;
    struct cache_entry *entry = (struct cache_entry *)kept.data - 1;
    *entry = (struct cache_entry){.key = claim->key, .segment = kept.segment, .size = kept.size};
    /* Making the entry has pushed all this out of the CPU's cache, and the lock is not for waiting.
     */
    table_prefetch(cache, claim->key);
    __builtin_prefetch(kept.segment, 1);
    __builtin_prefetch(&claim->shelf->entries, 1);
    pthread_mutex_lock(&cache->lock);
    if (!kept.segment->evicted && table_fit(cache, cache->entries + 1)) {
        entry->next_in_segment = kept.segment->entries;
        kept.segment->entries = entry;
        table_insert(cache, entry);
        claim->shelf->entries++;
    }
    pthread_mutex_unlock(&cache->lock);
    end_claim(claim);
    return kept;
}

void claim_drop(struct claim *claim)
{
    if (!claim->cache)
        return;
    struct kept room = claim->room;
    if (room.segment) {
        pthread_mutex_lock(&claim->cache->lock);
        if (room.segment->used == claim->place + span_of(room.size))
            room.segment->used = claim->place;
        pthread_mutex_unlock(&claim->cache->lock);
    }
    end_claim(claim);
    kept_release(&room);
}
