/* The worker threads. They take jobs straight from the streams' queues, always from the stream that
 * has had the least CPU time, so the loop thread has nothing to do per sample. A stream's time
 * counts once for each busy stream of its user, which gives users equal shares.
 *
 * Only `active` workers compute at once: each holds one of that many cores. On a slow mount a
 * worker gives up its core while it waits for files, and more workers are started, so that enough
 * reads are in flight to hide the latency. A worker that is stuck loses its core, so that a dead
 * mount holds up only the streams that read from it. */
#pragma once

#include <sched.h>
#include <stdatomic.h>

#include "daemon/codec/tally.h"
#include "daemon/io/reader.h"
#include "daemon/system/arena.h"
#include "daemon/system/mailbox.h"
#include "daemon/system/numa.h"
#include "daemon/system/steward.h"

#define MAX_THREADS 1024
#define MAX_WORKERS (2 * MAX_THREADS) /* those that wait for files included */
#define MAX_JOB_SIZE 8

struct worker {
    /* The thread's own tools. */
    struct arena arena;
    struct reader reader;
    struct tally tally; /* outlives the thread */
    bool has_core;
    bool slow_job;                   /* it gives up its core whenever it waits */
    int64_t waited_ns;               /* in this job, off the CPU */
    int64_t reading_ns;              /* in this job, on the CPU while it opened, read and closed */
    int64_t cpu_before, idle_before; /* these and the next: as its last wait began */
    long sleeps_before;

    /* 0 unless it waits for files. Negative if it has no core, or once the loop has taken that. */
    _Atomic int64_t waiting_since;

    /* Under the pool's lock. */
    struct share *share; /* of its job */
    struct list link;    /* among that share's workers that want a core */
    pthread_cond_t granted;
    bool ended;
    pid_t tid;
    int home; /* the NUMA node that it is bound to, or NO_NODE */

    struct pool *pool;
    unsigned number;
    pthread_t thread;
    bool joinable; /* loop thread only */
};

/* One stream's claim on the workers. Under the pool's lock. */
struct share {
    struct list link;    /* among the pool's shares, while it has jobs queued or running */
    struct list queue;   /* of work with jobs that nobody has taken */
    struct list waiters; /* its workers that want a core */
    int64_t clock;       /* CPU time, less what was unused while it had no work */
    _Atomic int64_t cpu_ns;
    _Atomic int64_t read_ns, wait_ns; /* in opens and reads: on the CPU, and asleep */
    unsigned *user_shares;            /* how many of its user's are among the pool's; may be NULL */
    unsigned running;
    int64_t job_cpu_ns, job_wait_ns; /* recent averages */

    /* Written by the loop thread alone, which may read them without the lock. */
    uint64_t mount; /* shares with the same one divide its allowance of reads */
    bool on_tmpfs;  /* never changes once it has work */
    int node;       /* of its GPU, or NO_NODE */
    unsigned depth; /* on a slow mount, how many jobs may run at once; else 0 */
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

    /* These may be set before the first pool_resize(). */
    struct steward *steward;  /* is told when there is work */
    unsigned standing_arenas; /* workers from this number on have none */
    struct numa numa;

    /* Loop thread only. */
    struct worker *workers[MAX_WORKERS];
    unsigned started; /* how many of those exist, with a thread or without */
    uv_timer_t timer;
    int64_t needed_at; /* when all of the wanted workers were last needed */

    pthread_mutex_t lock;
    pthread_cond_t wake[1 + MAX_NODES]; /* for the workers of each home */
    cpu_set_t cpus;
    unsigned node_users[MAX_NODES], node_workers[MAX_NODES];
    struct list shares;
    int64_t clock; /* of the share that was last chosen */
    int free_cores;
    unsigned active; /* the number of cores; like `wanted`, written by the loop thread alone */
    unsigned wanted; /* workers from this number on end */
};

/* ---- For the loop thread ---- */

void pool_init(struct pool *pool, struct budget *budget, struct mailbox *mailbox,
               bool use_io_uring);

/* Lets `threads` workers compute, on `cpus`. After a failure, those that could be started run. */
int pool_resize(struct pool *pool, unsigned threads, const cpu_set_t *cpus, struct error *err);

/* No work may be in flight. */
void pool_stop(struct pool *pool);

void share_init(struct share *share);

/* The share's jobs run on that node, unless they pile up. It must end with NO_NODE. */
void pool_set_node(struct pool *pool, struct share *share, int node);

/* The size of job for a work of `count` items, and how many items keep the share's workers busy. */
uint32_t pool_job_size(const struct pool *pool, const struct share *share, uint32_t count);
uint64_t pool_appetite(const struct pool *pool, const struct share *share);

void pool_submit(struct pool *pool, struct share *share, struct work *work);

/* No more of its jobs start. Its letter still comes, once the running ones have ended. */
void pool_cancel(struct pool *pool, struct work *work);

struct stuck {
    const char *name; /* as its dataset has it, and valid until the loop runs again */
    double seconds;
};

/* The file that a job of the share has been waiting for longest, if that is a second or more. */
bool pool_find_stuck(struct pool *pool, const struct share *share, struct stuck *stuck);

/* ---- For a job: whatever may block goes through these ---- */

void worker_open(struct worker *worker, const struct root *root, struct file *const *files,
                 size_t count);
void worker_close(struct worker *worker, struct file *const *files, size_t count);

/* Comes before the job computes anything, since it returns with a core. */
void worker_read(struct worker *worker, struct read *reads, size_t count);

/* These give up the core until the next read. Whoever has the memory may be waiting for one. */
int worker_reserve(struct worker *worker, uint64_t size, struct error *err); /* arena_reserve() */
void worker_sleep(struct worker *worker, unsigned microseconds);
