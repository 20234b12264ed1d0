/* The memory cache's shelves: who has memory, and who gives it up. */
#include <float.h>
#include <math.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "daemon/cache/segment.h"
#include "daemon/system/huge_pages.h"

#define LEAST_SEGMENT (128 * KIB)
#define MOST_SEGMENT (8 * MIB) /* unless one entry needs more */
#define FAR_LESS 0.5 /* time saved for each byte, so that equals do not evict each other */

/* Whoever has room in it maps it, since that can wait for other threads' page faults. */
uint8_t *segment_map(struct segment *segment)
{
    uint8_t *mapped = segment->data;
    if (mapped)
        return mapped;
    uint8_t *data =
        mmap(NULL, segment->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return NULL;
    if (segment->size >= HUGE_PAGE)
        madvise(data, segment->size, MADV_HUGEPAGE);
    madvise(data, segment->size, MADV_DONTDUMP);
    if (!atomic_compare_exchange_strong(&segment->data, &mapped, data))
        munmap(data, segment->size);
    return segment->data;
}

void segment_release(struct segment *segment)
{
    if (--segment->holders > 0)
        return;
    struct budget *budget = segment->cache->budget;
    uint64_t size = segment->size;
    if (segment->data)
        munmap(segment->data, size);
    free(segment);
    budget_return(budget, BUDGET_CACHES, size);
}

void segments_release(struct list *evicted)
{
    LIST_FOR_EACH (at, evicted)
        segment_release(CONTAINER_OF(at, struct segment, link));
    list_init(evicted);
}

static void empty(struct shelf *shelf, struct segment *segment)
{
    for (struct cache_entry *entry = TAKE(segment->entries); entry;
         entry = entry->next_in_segment) {
        table_remove(shelf->cache, entry);
        shelf->entries--;
    }
}

static void free_if_unused(struct shelf *shelf)
{
    if (shelf->users + shelf->guests == 0 && list_empty(&shelf->segments)) {
        list_remove(&shelf->link);
        free(shelf);
    }
}

static struct segment *oldest(const struct shelf *shelf)
{
    return CONTAINER_OF(shelf->segments.next, struct segment, link);
}

/* Returns its bytes. */
static uint64_t evict_oldest(struct shelf *shelf, struct list *evicted)
{
    struct segment *segment = oldest(shelf);
    empty(shelf, segment);
    list_remove(&segment->link);
    segment->evicted = true;
    shelf->bytes -= segment->size;
    list_append(evicted, &segment->link);
    if (shelf->cache->entries == 0)
        table_fit(shelf->cache, 0);
    return segment->size;
}

/* Nanoseconds saved for each byte. */
static double worth_of(const struct shelf *shelf)
{
    if (shelf->label.kind == SHELF_WINDOW)
        return shelf->window ? INFINITY : -1;
    if (shelf->users == 0)
        return -1;
    return shelf->saving_bytes > 0 ? shelf->saved_ns / shelf->saving_bytes : 0;
}

/* From the shelves of least worth, if that is at most `most`. Returns the bytes. */
static uint64_t evict(struct memory_cache *cache, uint64_t bytes, double most,
                      const struct shelf *spared, struct list *evicted)
{
    uint64_t found = 0;
    while (found < bytes) {
        struct shelf *least = NULL;
        LIST_FOR_EACH (at, &cache->shelves) {
            struct shelf *shelf = CONTAINER_OF(at, struct shelf, link);
            if (shelf != spared && shelf->bytes > 0 && worth_of(shelf) <= most &&
                (!least || worth_of(shelf) < worth_of(least)))
                least = shelf;
        }
        if (!least)
            break;
        found += evict_oldest(least, evicted);
        free_if_unused(least);
    }
    return found;
}

static uint64_t evict_any(struct memory_cache *cache, uint64_t bytes)
{
    struct list evicted;
    list_init(&evicted);
    pthread_mutex_lock(&cache->lock);
    uint64_t found = evict(cache, bytes, INFINITY, NULL, &evicted);
    pthread_mutex_unlock(&cache->lock);
    segments_release(&evicted);
    return found;
}

static bool reclaim(void *cache, uint64_t bytes)
{
    return evict_any(cache, bytes) > 0;
}

uint64_t memory_cache_clear(struct memory_cache *cache)
{
    return evict_any(cache, UINT64_MAX);
}

static struct segment *add_segment(struct shelf *shelf, uint64_t size)
{
    struct budget *budget = shelf->cache->budget;
    if (!budget_try(budget, BUDGET_CACHES, size))
        return NULL;
    struct segment *segment = malloc(sizeof(*segment));
    if (!segment) {
        budget_return(budget, BUDGET_CACHES, size);
        return NULL;
    }
    *segment = (struct segment){.cache = shelf->cache, .size = size, .holders = 1};
    list_append(&shelf->segments, &segment->link);
    shelf->bytes += size;
    return segment;
}

/* A full window reuses its oldest segment, whose pages are there already. */
static struct segment *turn_window(struct shelf *shelf, uint64_t size, struct list *evicted)
{
    while (shelf->bytes > 0 && shelf->bytes - oldest(shelf)->size >= shelf->window) {
        struct segment *segment = oldest(shelf);
        bool surplus = shelf->bytes - segment->size >= shelf->window + 2 * MOST_SEGMENT;
        empty(shelf, segment); /* first, so that it can get no new holder */
        if (!surplus && segment->holders == 1 && segment->size >= size) {
            segment->used = 0;
            list_remove(&segment->link);
            list_append(&shelf->segments, &segment->link);
            return segment;
        }
        evict_oldest(shelf, evicted);
    }
    return NULL;
}

/* Small while the shelf is, and while the budget is. */
static uint64_t usual_segment(const struct shelf *shelf, uint64_t least)
{
    uint64_t most = MIN(MOST_SEGMENT, budget_cache_limit(shelf->cache->budget) / 16);
    uint64_t size = MIN(MAX(MAX(shelf->bytes / 4, 16 * least), LEAST_SEGMENT), most);
    return size < 2 * least
               ? least
               : round_up(size, size > HUGE_PAGE ? HUGE_PAGE : (uint64_t)getpagesize());
}

struct segment *shelf_find_room(struct shelf *shelf, uint64_t size, struct list *evicted)
{
    struct segment *segment = CONTAINER_OF(shelf->segments.previous, struct segment, link);
    if (shelf->bytes > 0 && segment->size - segment->used >= size)
        return segment;
    bool window = shelf->label.kind == SHELF_WINDOW;
    if (window && (segment = turn_window(shelf, size, evicted)))
        return segment;
    uint64_t least = round_up(size, getpagesize());
    uint64_t usual = usual_segment(shelf, least);
    if ((segment = add_segment(shelf, usual)) || (segment = add_segment(shelf, least)))
        return segment;
    if (least <= budget_cache_limit(shelf->cache->budget))
        evict(shelf->cache, usual, window ? DBL_MAX : MAX(worth_of(shelf), 0) * FAR_LESS - DBL_MIN,
              shelf, evicted);
    if (window && list_empty(evicted) && shelf->bytes > 0)
        evict_oldest(shelf, evicted);
    return NULL;
}

void memory_cache_init(struct memory_cache *cache, struct budget *budget)
{
    *cache = (struct memory_cache){.budget = budget, .lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&cache->shelves);
    for (struct stripe *stripe = cache->stripes; stripe < cache->stripes + CACHE_STRIPES;
         stripe++) {
        *stripe =
            (struct stripe){.lock = PTHREAD_MUTEX_INITIALIZER, .settled = PTHREAD_COND_INITIALIZER};
        list_init(&stripe->claims);
    }
    budget->reclaim = reclaim;
    budget->reclaim_context = cache;
}

void memory_cache_list(struct memory_cache *cache, shelf_visitor *visit, void *context)
{
    pthread_mutex_lock(&cache->lock);
    LIST_FOR_EACH (at, &cache->shelves) {
        const struct shelf *shelf = CONTAINER_OF(at, struct shelf, link);
        if (shelf->entries > 0)
            visit(context, &(struct shelf_report){&shelf->label, shelf->entries, shelf->bytes,
                                                  shelf->users > 0});
    }
    pthread_mutex_unlock(&cache->lock);
}

static struct shelf *find_or_add(struct memory_cache *cache, const struct shelf_label *label)
{
    LIST_FOR_EACH (at, &cache->shelves) {
        struct shelf *shelf = CONTAINER_OF(at, struct shelf, link);
        if (identity_equal(shelf->label.key, label->key))
            return shelf;
    }
    struct shelf *shelf = malloc(sizeof(*shelf));
    if (shelf) {
        *shelf = (struct shelf){.cache = cache, .label = *label};
        list_init(&shelf->segments);
        list_append(&cache->shelves, &shelf->link);
    }
    return shelf;
}

struct shelf *shelf_open(struct memory_cache *cache, const struct shelf_label *label, bool guest)
{
    pthread_mutex_lock(&cache->lock);
    struct shelf *shelf = find_or_add(cache, label);
    if (shelf) {
        shelf->guests += guest;
        shelf->users += !guest;
    }
    pthread_mutex_unlock(&cache->lock);
    return shelf;
}

void shelf_close(struct shelf *shelf, bool guest)
{
    if (!shelf)
        return;
    struct memory_cache *cache = shelf->cache;
    struct list evicted;
    list_init(&evicted);
    pthread_mutex_lock(&cache->lock);
    shelf->guests -= guest;
    shelf->users -= !guest;
    list_remove(&shelf->link);
    list_append(&cache->shelves, &shelf->link);
    while (shelf->label.kind == SHELF_WINDOW && shelf->users == 0 && shelf->bytes > 0)
        evict_oldest(shelf, &evicted);
    free_if_unused(shelf);
    pthread_mutex_unlock(&cache->lock);
    segments_release(&evicted);
}

void shelf_make_user(struct shelf *shelf)
{
    if (!shelf)
        return;
    pthread_mutex_lock(&shelf->cache->lock);
    shelf->guests--;
    shelf->users++;
    pthread_mutex_unlock(&shelf->cache->lock);
}

unsigned shelf_users(const struct shelf *shelf)
{
    return shelf ? shelf->users : 0;
}

bool shelf_is_empty(const struct shelf *shelf)
{
    return !shelf || shelf->entries == 0;
}

void shelf_set_window(struct shelf *shelf, uint64_t bytes)
{
    pthread_mutex_lock(&shelf->cache->lock);
    shelf->window = bytes;
    pthread_mutex_unlock(&shelf->cache->lock);
}
