#include "daemon/pipeline/pool.h"

#include <stdio.h>

/* How far a share that had no work may be behind the others when it comes back. A trainer that
 * takes its batches in bursts keeps its due, and none can save up enough to shut the others out. */
#define CREDIT_NS 50000000

struct job {
    struct work *work;
    uint32_t first, count;
};

void pool_init(struct pool *pool, struct budget *budget, struct mailbox *mailbox, bool use_io_uring)
{
    *pool = (struct pool){.budget = budget,
                          .mailbox = mailbox,
                          .use_io_uring = use_io_uring,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .wake = PTHREAD_COND_INITIALIZER,
                          .unpark = PTHREAD_COND_INITIALIZER};
    list_init(&pool->shares);
}

void share_init(struct share *share)
{
    *share = (struct share){0};
    list_init(&share->link);
    list_init(&share->queue);
}

static void dequeue(struct work *work)
{
    list_remove(&work->link);
    if (list_empty(&work->share->queue))
        list_remove(&work->share->link);
}

static struct job take_job(struct pool *pool)
{
    struct share *least = CONTAINER_OF(pool->shares.next, struct share, link);
    LIST_FOR_EACH (at, &pool->shares) {
        struct share *share = CONTAINER_OF(at, struct share, link);
        if (share->clock < least->clock)
            least = share;
    }
    pool->clock = MAX(pool->clock, least->clock);

    struct work *work = CONTAINER_OF(least->queue.next, struct work, link);
    struct job job = {work, work->taken, MIN(work->job_size, work->count - work->taken)};
    work->taken += job.count;
    work->running++;
    if (work->taken == work->count)
        dequeue(work);
    return job;
}

/* Called with the lock held, and lets go of it while the job runs. */
static void run_job(struct worker *worker, struct job job, int64_t *cpu_before)
{
    struct pool *pool = worker->pool;
    struct work *work = job.work;
    pthread_mutex_unlock(&pool->lock);
    work->run(work, worker, job.first, job.count);
    int64_t spent = clock_ns(CLOCK_THREAD_CPUTIME_ID) - *cpu_before;
    *cpu_before += spent;
    pthread_mutex_lock(&pool->lock);

    work->share->clock += spent;
    work->share->cpu_ns += spent;
    if (--work->running > 0 || !list_empty(&work->link))
        return;
    bool cancelled = work->cancelled;
    pthread_mutex_unlock(&pool->lock);
    if (cancelled)
        mailbox_post(pool->mailbox, &work->letter);
    else
        work->finish(work);
    pthread_mutex_lock(&pool->lock);
}

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    struct pool *pool = worker->pool;
    reader_init(&worker->reader, pool->use_io_uring);
    int64_t cpu_before = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        if (worker->number >= pool->active)
            pthread_cond_wait(&pool->unpark, &pool->lock);
        else if (list_empty(&pool->shares))
            pthread_cond_wait(&pool->wake, &pool->lock);
        else
            run_job(worker, take_job(pool), &cpu_before);
    }
    pthread_mutex_unlock(&pool->lock);
    reader_clear(&worker->reader);
    return NULL;
}

static int start_worker(struct pool *pool, struct error *err)
{
    AUTO_FREE struct worker *worker = calloc(1, sizeof(*worker));
    if (!worker)
        return error_no_memory(err);
    if (arena_init(&worker->arena, pool->budget, err) < 0)
        return -1;
    worker->pool = pool;
    worker->number = pool->started;
    int failure = pthread_create(&worker->thread, NULL, run_worker, worker);
    if (failure) {
        arena_clear(&worker->arena);
        errno = failure;
        return error_from_errno(err, "cannot start worker %u", worker->number);
    }
    char name[16];
    snprintf(name, sizeof(name), "worker-%u", worker->number % MAX_THREADS);
    pthread_setname_np(worker->thread, name);
    pool->workers[pool->started++] = TAKE(worker);
    return 0;
}

int pool_resize(struct pool *pool, unsigned threads, const cpu_set_t *cpus, struct error *err)
{
    int result = 0;
    while (result == 0 && pool->started < MIN(threads, MAX_THREADS))
        result = start_worker(pool, err);
    for (unsigned i = 0; i < pool->started; i++)
        pthread_setaffinity_np(pool->workers[i]->thread, sizeof(*cpus), cpus);

    pthread_mutex_lock(&pool->lock);
    pool->active = MIN(threads, pool->started);
    pthread_cond_broadcast(&pool->wake);
    pthread_cond_broadcast(&pool->unpark);
    pthread_mutex_unlock(&pool->lock);
    return result;
}

void pool_stop(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->wake);
    pthread_cond_broadcast(&pool->unpark);
    pthread_mutex_unlock(&pool->lock);

    for (; pool->started > 0; pool->started--) {
        struct worker *worker = pool->workers[pool->started - 1];
        pthread_join(worker->thread, NULL);
        arena_clear(&worker->arena);
        free(worker);
    }
}

void pool_submit(struct pool *pool, struct share *share, struct work *work)
{
    pthread_mutex_lock(&pool->lock);
    if (list_empty(&share->queue)) {
        share->clock = MAX(share->clock, pool->clock - CREDIT_NS);
        list_append(&pool->shares, &share->link);
    }
    work->share = share;
    list_append(&share->queue, &work->link);
    uint64_t jobs = MIN(divide_up(work->count, work->job_size), pool->active);
    pthread_mutex_unlock(&pool->lock);
    while (jobs-- > 0)
        pthread_cond_signal(&pool->wake);
}

void pool_cancel(struct pool *pool, struct work *work)
{
    pthread_mutex_lock(&pool->lock);
    bool queued = !list_empty(&work->link);
    if (queued)
        dequeue(work);
    bool abandoned = queued && work->running == 0;
    work->cancelled = true;
    pthread_mutex_unlock(&pool->lock);
    if (abandoned)
        mailbox_post(pool->mailbox, &work->letter);
}
