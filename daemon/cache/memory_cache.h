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

#define CACHE_STRIPES 32

/* Keys are dealt among these, so that workers seldom wait for each other. */
struct stripe {
    pthread_mutex_t lock;   /* of its keys' buckets and claims; taken after the cache's */
    pthread_cond_t settled; /* some claim has ended */
    struct list claims;
};

struct memory_cache {
    struct budget *budget;
    pthread_mutex_t lock; /* of the shelves; finding and claiming do without it */
    struct list shelves;  /* the one that was last left comes last */
    struct stripe stripes[CACHE_STRIPES];
    struct cache_entry **buckets; /* replaced only under every lock */
    uint64_t bucket_count, entries;
};

/* It becomes the budget's way to reclaim memory. */
void memory_cache_init(struct memory_cache *cache, struct budget *budget);

/* Drops every entry, and returns their bytes. What is being read goes when its readers have done.
 */
uint64_t memory_cache_clear(struct memory_cache *cache);

/* Calls `visit`, under the cache's lock, for each shelf that has entries. */
void memory_cache_list(struct memory_cache *cache, shelf_visitor *visit, void *context);

/* A guest takes and adds entries, but does not make the shelf count as in use. NULL without memory,
 * and the calls below take that. */
struct shelf *shelf_open(struct memory_cache *cache, const struct shelf_label *label, bool guest);
void shelf_close(struct shelf *shelf, bool guest);
void shelf_make_user(struct shelf *shelf); /* of a guest */
unsigned shelf_users(const struct shelf *shelf);
bool shelf_is_empty(const struct shelf *shelf);

/* How much a window keeps. */
void shelf_set_window(struct shelf *shelf, uint64_t bytes);

/* An entry that stays until it is released. It is aligned to 64 bytes, with ROW_SLACK after it. */
struct kept {
    uint8_t *data; /* NULL for none */
    uint64_t size;
    struct segment *segment; /* NULL unless it lies in this cache */
};

/* Whichever shelf it is on. */
bool memory_cache_find(struct memory_cache *cache, struct identity key, struct kept *kept);
void kept_release(struct kept *kept);

/* The right to make an entry, so that others who want it need not. */
struct claim {
    struct list link;
    struct memory_cache *cache; /* NULL once it has ended */
    struct identity key;
    struct shelf *shelf;
    struct kept room;
    uint64_t place; /* of the entry in its segment */
};

enum claiming {
    CLAIM_FOUND, /* in `kept` */
    CLAIM_MINE,
    CLAIM_BUSY, /* another has the claim; if `patient`, it has had it for long */
};

enum claiming memory_cache_claim(struct memory_cache *cache, struct identity key, bool patient,
                                 struct claim *claim, struct kept *kept);

/* Memory to fill, or NULL. Each hit will save about so much time. Once for a claim. */
void *claim_reserve(struct claim *claim, struct shelf *shelf, uint64_t size, uint64_t saved_ns);

/* Each ends the claim. The first gives the entry. */
struct kept claim_publish(struct claim *claim);
void claim_drop(struct claim *claim);
#define AUTO_CLAIM __attribute__((cleanup(claim_drop)))
