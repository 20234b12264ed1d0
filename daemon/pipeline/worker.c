#include "daemon/pipeline/worker.h"

#include <sys/resource.h>
#include <sys/syscall.h>

#define AVERAGE_OVER 8 /* jobs */

struct job {
    struct work *work;
    uint32_t first, count;
};

static bool wants_core(const struct pool *pool, const struct share *share, int home)
{
    (void)pool, (void)home;
    return !list_empty(&share->waiters);
}

static bool can_start_job(const struct pool *pool, const struct share *share, int home)
{
    return !list_empty(&share->queue) && share->running < (share->depth ?: pool->active) &&
           may_serve(pool, share, home);
}

static struct share *least_served(struct pool *pool, int home,
                                  bool (*eligible)(const struct pool *, const struct share *, int))
{
    struct share *least = NULL;
    LIST_FOR_EACH (at, &pool->shares) {
        struct share *share = CONTAINER_OF(at, struct share, link);
        if (eligible(pool, share, home) &&
            (!least || clock_seen_from(pool, share, home) < clock_seen_from(pool, least, home)))
            least = share;
    }
    return least;
}

void hand_out_cores(struct pool *pool)
{
    for (struct share *share;
         pool->free_cores > 0 && (share = least_served(pool, NO_NODE, wants_core));) {
        struct worker *worker = CONTAINER_OF(share->waiters.next, struct worker, link);
        pool->clock = MAX(pool->clock, share->clock);
        pool->free_cores--;
        list_remove(&worker->link);
        pthread_cond_signal(&worker->granted);
    }
}

static void await_core(struct worker *worker)
{
    list_append(&worker->share->waiters, &worker->link);
    hand_out_cores(worker->pool);
    while (!list_empty(&worker->link))
        pthread_cond_wait(&worker->granted, &worker->pool->lock);
    worker->has_core = true;
}

static void leave_if_quiet(struct share *share)
{
    if (!list_empty(&share->queue) || share->running > 0 || list_empty(&share->link))
        return;
    list_remove(&share->link);
    if (share->user_shares)
        --*share->user_shares;
}

void dequeue_work(struct work *work)
{
    list_remove(&work->link);
    leave_if_quiet(work->share);
}

/* A job on a slow mount needs no core to get its reads under way. */
static struct job take_job(struct worker *worker, struct share *share)
{
    struct work *work = CONTAINER_OF(share->queue.next, struct work, link);
    struct job job = {work, work->taken, MIN(work->job_size, work->count - work->taken)};
    work->taken += job.count;
    work->running++;
    share->running++;
    if (work->taken == work->count)
        dequeue_work(work);
    worker->share = share;
    worker->slow_job = worker->reader.remote = share->depth > 0;
    worker->reader.plain = share->on_tmpfs && !worker->slow_job;
    worker->reader.awaited = NULL;
    worker->waited_ns = worker->reading_ns = 0;
    if (worker->slow_job)
        hand_out_cores(worker->pool);
    else
        await_core(worker);
    return job;
}

/* The core is not handed on yet, so that this worker's next job can compete for it. */
static void end_job(struct worker *worker, struct work *work, int64_t spent)
{
    struct share *share = TAKE(worker->share);
    share->clock += spent * (share->user_shares ? *share->user_shares : 1);
    share->cpu_ns += spent;
    share->read_ns += worker->reading_ns;
    share->wait_ns += worker->waited_ns;
    share->job_cpu_ns += (spent - share->job_cpu_ns) / AVERAGE_OVER;
    share->job_wait_ns += (worker->waited_ns - share->job_wait_ns) / AVERAGE_OVER;
    share->running--;
    work->running--;
    leave_if_quiet(share);
    worker->pool->free_cores += worker->has_core;
    worker->has_core = false;
    /* This worker may be about to end, or to prefer another share. */
    if (worker->pool->wanted > worker->pool->active || worker->number >= worker->pool->wanted)
        wake_workers(worker->pool, NO_NODE, 1);
}

/* Called with the lock held, and lets go of it while the job runs. */
static void run_job(struct worker *worker, struct job job, int64_t *cpu_before)
{
    struct pool *pool = worker->pool;
    struct work *work = job.work;
    pthread_mutex_unlock(&pool->lock);
    work->run(work, worker, job.first, job.count);
    if (worker->arena.spare && !budget_try_spare(pool->budget, 0))
        arena_trim(&worker->arena);
    int64_t spent = clock_ns(CLOCK_THREAD_CPUTIME_ID) - *cpu_before;
    *cpu_before += spent;
    pthread_mutex_lock(&pool->lock);

    end_job(worker, work, spent);
    if (work->running > 0 || !list_empty(&work->link))
        return;
    bool cancelled = work->cancelled;
    hand_out_cores(pool);
    pthread_mutex_unlock(&pool->lock);
    if (cancelled)
        mailbox_post(pool->mailbox, &work->letter);
    else
        work->finish(work);
    pthread_mutex_lock(&pool->lock);
}

void *worker_main(void *argument)
{
    struct worker *worker = argument;
    struct pool *pool = worker->pool;
    int64_t cpu_before = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    pthread_mutex_lock(&pool->lock);
    worker->tid = (pid_t)syscall(SYS_gettid);
    while (worker->number < pool->wanted) {
        struct share *share = least_served(pool, worker->home, can_start_job);
        if (share) {
            run_job(worker, take_job(worker, share), &cpu_before);
        } else if (worker->arena.spare) {
            hand_out_cores(pool);
            pthread_mutex_unlock(&pool->lock);
            arena_trim(&worker->arena);
            pthread_mutex_lock(&pool->lock);
        } else {
            hand_out_cores(pool);
            pthread_cond_wait(bell_of(pool, worker->home), &pool->lock);
        }
    }
    hand_out_cores(pool);
    worker->ended = true;
    pthread_mutex_unlock(&pool->lock);
    reader_clear(&worker->reader);
    arena_clear(&worker->arena);
    return NULL;
}

static void give_up_core(struct worker *worker)
{
    if (!worker->has_core)
        return;
    worker->has_core = false;
    pthread_mutex_lock(&worker->pool->lock);
    worker->pool->free_cores++;
    hand_out_cores(worker->pool);
    pthread_mutex_unlock(&worker->pool->lock);
}

int worker_reserve(struct worker *worker, uint64_t size, struct error *err)
{
    if (size > 0)
        give_up_core(worker);
    return arena_reserve(&worker->arena, size, err);
}

void worker_sleep(struct worker *worker, unsigned microseconds)
{
    give_up_core(worker);
    usleep(microseconds);
}

/* A thread that only lost its CPU to a trainer has not slept, and says nothing about the mount. */
static long times_slept(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_nvcsw : 0;
}

static void begin_waiting(struct worker *worker)
{
    if (worker->slow_job)
        give_up_core(worker);
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    worker->cpu_before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    worker->idle_before = now - worker->cpu_before;
    worker->sleeps_before = times_slept();
    worker->waiting_since = worker->has_core ? now : -now;
}

static void end_waiting(struct worker *worker)
{
    if (atomic_exchange(&worker->waiting_since, 0) < 0)
        worker->has_core = false;
    int64_t cpu = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    worker->reading_ns += cpu - worker->cpu_before;
    if (times_slept() != worker->sleeps_before)
        worker->waited_ns += clock_ns(CLOCK_MONOTONIC) - cpu - worker->idle_before;
}

void worker_open(struct worker *worker, const struct root *root, struct file *const *files,
                 size_t count)
{
    if (count == 0)
        return;
    begin_waiting(worker);
    reader_open(&worker->reader, root, files, count);
    end_waiting(worker);
}

void worker_close(struct worker *worker, struct file *const *files, size_t count)
{
    if (count == 0)
        return;
    begin_waiting(worker);
    reader_close(&worker->reader, files, count);
    end_waiting(worker);
}

void worker_read(struct worker *worker, struct read *reads, size_t count)
{
    if (count > 0) {
        begin_waiting(worker);
        reader_read(&worker->reader, reads, count);
        end_waiting(worker);
    }
    if (worker->has_core)
        return;
    pthread_mutex_lock(&worker->pool->lock);
    await_core(worker);
    pthread_mutex_unlock(&worker->pool->lock);
}
