#include "daemon/pipeline/worker.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "daemon/system/thread.h"

/* How far a share that had no work may be behind the others when it comes back. A trainer that
 * takes its batches in bursts keeps its due, and none can save up enough to shut the others out. */
#define CREDIT_NS 50000000

#define TEND_MS 20
#define STUCK_NS 20000000
#define WORTH_NAMING_NS 1000000000
#define LINGER_MS 500 /* before workers that are no longer needed end */
#define HANDOVER_NS \
    200000 /* what a job may wait only because io_uring has threads open its files */
#define READS_PER_MOUNT 256
#define READS_PER_MOUNT_AND_CORE 16

void pool_init(struct pool *pool, struct budget *budget, struct mailbox *mailbox, bool use_io_uring)
{
    *pool = (struct pool){.budget = budget,
                          .mailbox = mailbox,
                          .use_io_uring = use_io_uring,
                          .standing_arenas = MAX_THREADS,
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < COUNT_OF(pool->wake); i++)
        pthread_cond_init(&pool->wake[i], NULL);
    list_init(&pool->shares);
    uv_timer_init(mailbox->bell.loop, &pool->timer);
}

void share_init(struct share *share)
{
    *share = (struct share){.node = NO_NODE};
    list_init(&share->link);
    list_init(&share->queue);
    list_init(&share->waiters);
}

/* Workers beyond the cores come and go, so all of their memory is charged to the budget. */
static int start_thread(struct pool *pool, struct worker *worker, struct error *err)
{
    bool regular = worker->number < pool->active;
    bool standing = regular && worker->number < pool->standing_arenas;
    if (arena_init(&worker->arena, pool->budget, standing ? ARENA_STANDING : 0, err) < 0)
        return -1;
    reader_init(&worker->reader, pool->use_io_uring);
    worker->ended = false;
    char name[16];
    snprintf(name, sizeof(name), "%s-%u", regular ? "worker" : "reader",
             worker->number % MAX_WORKERS);
    if (thread_start(&worker->thread, name, worker_main, worker, err) < 0) {
        reader_clear(&worker->reader);
        arena_clear(&worker->arena);
        return -1;
    }
    worker->joinable = true;
    return 0;
}

static void join_thread(struct worker *worker)
{
    if (worker->joinable)
        pthread_join(worker->thread, NULL);
    worker->joinable = false;
}

static int add_worker(struct pool *pool, struct error *err)
{
    struct worker *worker = aligned_alloc(_Alignof(struct worker), sizeof(*worker));
    if (!worker)
        return error_no_memory(err);
    *worker = (struct worker){.granted = PTHREAD_COND_INITIALIZER,
                              .home = NO_NODE,
                              .pool = pool,
                              .number = pool->started};
    pool->workers[pool->started++] = worker;
    return 0;
}

static bool has_ended(struct worker *worker)
{
    pthread_mutex_lock(&worker->pool->lock);
    bool ended = worker->ended;
    pthread_mutex_unlock(&worker->pool->lock);
    return ended;
}

static void set_wanted(struct pool *pool, unsigned wanted)
{
    pthread_mutex_lock(&pool->lock);
    pool->wanted = wanted;
    wake_all_workers(pool);
    pthread_mutex_unlock(&pool->lock);
}

static int want_workers(struct pool *pool, unsigned wanted, struct error *err)
{
    unsigned number = pool->wanted;
    for (set_wanted(pool, wanted); number < wanted; number++) {
        if (number == pool->started && add_worker(pool, err) < 0)
            break;
        struct worker *worker = pool->workers[number];
        if (worker->joinable && !has_ended(worker))
            continue;
        join_thread(worker);
        if (start_thread(pool, worker, err) < 0)
            break;
    }
    if (number >= wanted)
        return 0;
    set_wanted(pool, number);
    return -1;
}

int pool_resize(struct pool *pool, unsigned threads, const cpu_set_t *cpus, struct error *err)
{
    threads = MIN(threads, MAX_THREADS);
    pthread_mutex_lock(&pool->lock);
    pool->free_cores += (int)threads - (int)pool->active;
    pool->active = threads;
    hand_out_cores(pool);
    pthread_mutex_unlock(&pool->lock);
    int result = want_workers(pool, threads, err);
    pthread_mutex_lock(&pool->lock);
    pool->cpus = *cpus;
    place_workers(pool);
    pthread_mutex_unlock(&pool->lock);
    return result;
}

void pool_stop(struct pool *pool)
{
    uv_timer_stop(&pool->timer);
    set_wanted(pool, 0);
    for (; pool->started > 0; pool->started--) {
        join_thread(pool->workers[pool->started - 1]);
        free(pool->workers[pool->started - 1]);
    }
}

/* Through io_uring a job has all of its files in flight at once, and with pread only one. */
static uint32_t slow_job_size(const struct pool *pool)
{
    return pool->use_io_uring ? MAX_JOB_SIZE : 1;
}

uint32_t pool_job_size(const struct pool *pool, const struct share *share, uint32_t count)
{
    return MIN(divide_up(count, pool->active), share->depth ? slow_job_size(pool) : MAX_JOB_SIZE);
}

uint64_t pool_appetite(const struct pool *pool, const struct share *share)
{
    return MAX(2 * MAX_JOB_SIZE * pool->active, share->depth * slow_job_size(pool));
}

/* Without the floor, a share that computes little would stay slow for ever once it had been. */
static bool is_slow(const struct pool *pool, const struct share *share)
{
    return share->job_wait_ns > MAX(share->job_cpu_ns / 8, pool->use_io_uring ? HANDOVER_NS : 0);
}

/* On a busy machine a worker may be off the CPU for as long as a stuck one. */
static bool is_runnable(const struct worker *worker)
{
    char path[64], line[64] = "";
    snprintf(path, sizeof(path), "/proc/self/task/%d/stat", worker->tid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, line, sizeof(line) - 1) > 0 && strstr(line, ") R ");
}

static void take_cores_of_stuck_workers(struct pool *pool)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    for (unsigned i = 0; i < pool->started; i++) {
        struct worker *worker = pool->workers[i];
        int64_t since = worker->waiting_since;
        if (since == 0 || now - llabs(since) < STUCK_NS ||
            (since < 0 && is_slow(pool, worker->share)) || is_runnable(worker))
            continue;
        /* Its share is slow now, although no job has ended to say so. */
        worker->share->job_wait_ns =
            MAX(worker->share->job_wait_ns, worker->share->job_cpu_ns + HANDOVER_NS + 1);
        if (since > 0 && atomic_compare_exchange_strong(&worker->waiting_since, &since, -since))
            pool->free_cores++;
    }
    hand_out_cores(pool);
}

/* By Little's law, with half as many again for the spread of the latency. */
static unsigned depth_for(struct pool *pool, const struct share *share)
{
    if (!is_slow(pool, share))
        return 0;
    unsigned sharers = 1;
    LIST_FOR_EACH (at, &pool->shares) {
        const struct share *other = CONTAINER_OF(at, struct share, link);
        sharers += other != share && other->mount == share->mount && is_slow(pool, other);
    }
    uint64_t reads = MAX(READS_PER_MOUNT, READS_PER_MOUNT_AND_CORE * pool->active);
    uint64_t waiting =
        divide_up(3 * pool->active * share->job_wait_ns, 2 * MAX(share->job_cpu_ns, 1));
    return MIN(pool->active + waiting, divide_up(reads / slow_job_size(pool), sharers));
}

/* Returns how many workers are needed: one per core, and those that slow mounts tie up. */
static unsigned set_depths(struct pool *pool)
{
    unsigned needed = pool->active;
    bool deeper = false;
    LIST_FOR_EACH (at, &pool->shares) {
        struct share *share = CONTAINER_OF(at, struct share, link);
        unsigned depth = depth_for(pool, share);
        deeper |= (depth ?: pool->active) > (share->depth ?: pool->active);
        share->depth = depth;
        needed += depth ? MAX(depth, share->running) : 0;
    }
    if (deeper)
        wake_all_workers(pool);
    return MIN(needed, MAX_WORKERS);
}

/* Runs only while there is work, and until the workers that it started have been sent away. */
static void tend(uv_timer_t *timer)
{
    struct pool *pool = CONTAINER_OF(timer, struct pool, timer);
    pthread_mutex_lock(&pool->lock);
    take_cores_of_stuck_workers(pool);
    unsigned needed = set_depths(pool);
    bool idle = list_empty(&pool->shares);
    pthread_mutex_unlock(&pool->lock);

    if (!idle && pool->steward)
        steward_stir(pool->steward);
    if (needed >= pool->wanted || now_ms() - pool->needed_at > LINGER_MS) {
        struct error fewer_will_do;
        pool->needed_at = now_ms();
        if (needed != pool->wanted)
            want_workers(pool, needed, &fewer_will_do);
    }
    if (idle && pool->wanted <= pool->active)
        uv_timer_stop(timer);
}

void pool_submit(struct pool *pool, struct share *share, struct work *work)
{
    pthread_mutex_lock(&pool->lock);
    if (list_empty(&share->link)) {
        share->clock = MAX(share->clock, pool->clock - CREDIT_NS);
        list_append(&pool->shares, &share->link);
        if (share->user_shares)
            ++*share->user_shares;
    }
    work->share = share;
    list_append(&share->queue, &work->link);
    uint64_t jobs = MIN(divide_up(work->count, work->job_size), pool->wanted);
    bool anywhere = may_serve_anywhere(pool, share);
    pthread_mutex_unlock(&pool->lock);
    wake_workers(pool, anywhere ? NO_NODE : share->node, jobs);
    if (pool->steward)
        steward_stir(pool->steward);
    if (!uv_is_active((uv_handle_t *)&pool->timer))
        uv_timer_start(&pool->timer, tend, TEND_MS, TEND_MS);
}

void pool_cancel(struct pool *pool, struct work *work)
{
    pthread_mutex_lock(&pool->lock);
    bool queued = !list_empty(&work->link);
    if (queued)
        dequeue_work(work);
    bool abandoned = queued && work->running == 0;
    work->cancelled = true;
    pthread_mutex_unlock(&pool->lock);
    if (abandoned)
        mailbox_post(pool->mailbox, &work->letter);
}

bool pool_find_stuck(struct pool *pool, const struct share *share, struct stuck *stuck)
{
    *stuck = (struct stuck){0};
    int64_t now = clock_ns(CLOCK_MONOTONIC), longest = WORTH_NAMING_NS;
    pthread_mutex_lock(&pool->lock);
    for (unsigned i = 0; i < pool->started; i++) {
        struct worker *worker = pool->workers[i];
        int64_t since = llabs(atomic_load(&worker->waiting_since));
        const char *name = worker->share == share && since ? worker->reader.awaited : NULL;
        if (name && now - since >= longest) {
            longest = now - since;
            *stuck = (struct stuck){name, (double)longest / 1e9};
        }
    }
    pthread_mutex_unlock(&pool->lock);
    return stuck->name != NULL;
}
