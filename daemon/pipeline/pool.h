/* The worker threads. They take jobs straight from the streams' queues, always from the stream that
 * has had the least CPU time, so the loop thread has nothing to do per sample. */
#pragma once

#include <sched.h>
#include <stdatomic.h>

#include "daemon/codec/tally.h"
#include "daemon/io/reader.h"
#include "daemon/system/arena.h"
#include "daemon/system/mailbox.h"

#define MAX_THREADS 1024

/* A thread's own tools. */
struct worker {
    struct arena arena;
    struct reader reader;
    struct tally tally;
    struct pool *pool;
    unsigned number;
    pthread_t thread;
};

/* One stream's claim on the workers. Under the pool's lock. */
struct share {
    struct list link;  /* among the pool's shares, while the queue is not empty */
    struct list queue; /* of work with jobs that nobody has taken */
    int64_t clock;     /* CPU time, less what was unused while it had no work */
    _Atomic int64_t cpu_ns;
};

/* `count` items, done as jobs of up to `job_size`. */
struct work {
    uint32_t count, job_size;
    void (*run)(struct work *work, struct worker *worker, uint32_t first, uint32_t count);
    /* After the last job, on that worker. It must see to it that `letter` is posted. */
    void (*finish)(struct work *work);
    struct letter letter; /* the pool posts it itself, in place of `finish`, for cancelled work */

    /* Under the pool's lock. */
    struct list link;
    struct share *share;
    uint32_t taken, running;
    bool cancelled;
};

struct pool {
    struct budget *budget;
    struct mailbox *mailbox;
    bool use_io_uring;

    struct worker *workers[MAX_THREADS]; /* loop thread only */
    unsigned started;                    /* loop thread only */

    pthread_mutex_t lock;
    pthread_cond_t wake, unpark;
    struct list shares;
    int64_t clock;   /* of the share that was last chosen */
    unsigned active; /* workers from this number on are parked; written by the loop thread */
    bool stopping;
};

/* All of these are for the loop thread. */

void pool_init(struct pool *pool, struct budget *budget, struct mailbox *mailbox,
               bool use_io_uring);

/* Lets `threads` workers run, on `cpus`. After a failure, those that could be started run. */
int pool_resize(struct pool *pool, unsigned threads, const cpu_set_t *cpus, struct error *err);

/* No work may be in flight. */
void pool_stop(struct pool *pool);

void share_init(struct share *share);
void pool_submit(struct pool *pool, struct share *share, struct work *work);

/* No more of its jobs start. Its letter still comes, once the running ones have ended. */
void pool_cancel(struct pool *pool, struct work *work);
