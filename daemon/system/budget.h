/* The daemon's memory budget. Memory is taken from it before it is allocated. Any thread.
 *
 * Rings and work are refused only at the full limit, which never changes, so pressure fails
 * nothing. What is only nice to have (caches, spare blocks, a deep ring) keeps within the current
 * limit. */
#pragma once

#include <pthread.h>

#include "proto/error.h"

enum budget_use {
    BUDGET_RINGS,  /* at most three quarters, so that decoding always has room */
    BUDGET_WORK,   /* files and decoders in flight */
    BUDGET_CACHES, /* whatever is left, less an eighth; they give way to the others */
    BUDGET_USES,
};

struct budget {
    uint64_t limit;
    uint64_t set_aside; /* of that, for the daemon itself */
    int patience_ms;    /* for memory that other jobs have; they may be stuck on a dead mount */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t used[BUDGET_USES];
    uint64_t current, own;    /* the limit and the daemon's own memory, as things stand */
    uint64_t next_turn, turn; /* the queue of budget_wait() */

    /* Has the caches return about so many bytes, and says whether they returned any. It is called
     * without the lock, on any thread. May be NULL. */
    bool (*reclaim)(void *context, uint64_t bytes);
    void *reclaim_context;
};

void budget_init(struct budget *budget, uint64_t limit);

/* For the program, its threads and the seek index's pages, before anything is taken. A budget that
 * is too small to hold them as well counts only a part, or none. */
void budget_set_aside(struct budget *budget, uint64_t bytes);

/* Sets the current limit, and the daemon's own memory as measured. True if caches gave way. */
bool budget_adjust(struct budget *budget, uint64_t current, uint64_t own);

struct budget_report {
    uint64_t current, own, used[BUDGET_USES];
};
struct budget_report budget_report(struct budget *budget);

uint64_t budget_ring_limit(const struct budget *budget);
uint64_t budget_used(struct budget *budget, enum budget_use use);

/* What the caches could have in all, as things stand. */
uint64_t budget_cache_limit(struct budget *budget);

bool budget_try(struct budget *budget, enum budget_use use, uint64_t bytes);

/* Takes work memory that is only nice to have: while nobody waits, and all work stays within an
 * eighth of the budget. With 0 bytes, it tells whether what was so taken may be kept. */
bool budget_try_spare(struct budget *budget, uint64_t bytes);

/* Takes work memory, waiting in turn for other jobs to end. The caller must hold none, or two
 * could wait for each other. Fails if the bytes do not fit although no other job runs, or
 * if those jobs take too long. */
int budget_wait(struct budget *budget, uint64_t bytes, struct error *err);

void budget_return(struct budget *budget, enum budget_use use, uint64_t bytes);
