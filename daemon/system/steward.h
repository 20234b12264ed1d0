/* A thread that holds the budget to the facts: what the machine has free, and what this process
 * really has resident. It looks often while there is work, seldom while there are only caches to
 * give up, and otherwise never. */
#pragma once

#include <stdatomic.h>

#include "daemon/system/budget.h"
#include "daemon/system/pressure.h"

struct steward {
    /* Set before it starts. */
    const char *top; /* as for machine_measure() */
    struct budget *budget;
    void (*unmap_index)(void *context); /* takes the seek index's pages out of this process */
    void *context;

    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    _Atomic bool stirred;
    bool resting, stopping; /* under the lock */

    /* The thread's own. */
    struct pressure pressure;
    int64_t measured_at, trimmed_at;
    uint64_t mapped_without_index;
};

/* Sets the daemon's own memory aside in an unused budget, for up to `threads` workers. Returns how
 * many of those may have a standing arena. */
unsigned steward_set_aside(struct budget *budget, unsigned threads);

int steward_start(struct steward *steward, struct error *err);
void steward_stop(struct steward *steward);

/* There is work. Any thread; it seldom takes a lock. */
void steward_stir(struct steward *steward);
