/* The pool on several NUMA nodes. While some stream has a node, each regular worker has a home and
 * is bound to that node's CPUs. Jobs go to workers, so no job costs a change of affinity. */
#include "daemon/pipeline/worker.h"

/* How much less CPU time a share must have had to be served ahead of a worker's own node's. */
#define AWAY_NS 50000000

static void bind_worker(const struct pool *pool, const struct worker *worker)
{
    cpu_set_t cpus = pool->cpus;
    if (worker->home != NO_NODE)
        CPU_AND(&cpus, &cpus, &pool->numa.cpus[worker->home]);
    if (worker->joinable && !worker->ended) /* a thread that has ended has no affinity to set */
        pthread_setaffinity_np(worker->thread, sizeof(cpus), &cpus);
}

void place_workers(struct pool *pool)
{
    int homes[MAX_THREADS];
    unsigned regular = MIN(pool->active, pool->wanted);
    numa_deal(&pool->numa, &pool->cpus, pool->node_users, homes, regular);
    for (int node = 0; node < pool->numa.nodes; node++)
        pool->node_workers[node] = 0;
    for (unsigned i = 0; i < pool->started; i++) {
        struct worker *worker = pool->workers[i];
        worker->home = i < regular ? homes[i] : NO_NODE;
        if (worker->home != NO_NODE)
            pool->node_workers[worker->home]++;
        bind_worker(pool, worker);
    }
    wake_all_workers(pool);
}

void pool_set_node(struct pool *pool, struct share *share, int node)
{
    if (node == share->node)
        return;
    pthread_mutex_lock(&pool->lock);
    bool changed = share->node != NO_NODE && --pool->node_users[share->node] == 0;
    changed |= node != NO_NODE && pool->node_users[node]++ == 0;
    share->node = node;
    if (changed)
        place_workers(pool);
    pthread_mutex_unlock(&pool->lock);
}

static bool is_away(const struct pool *pool, const struct share *share, int home)
{
    return share->node != NO_NODE && home != NO_NODE && home != share->node &&
           pool->node_workers[share->node] > 0;
}

/* Other nodes help only a stream that is behind: one with a second batch waiting for workers. */
bool may_serve_anywhere(const struct pool *pool, const struct share *share)
{
    return share->node == NO_NODE || pool->node_workers[share->node] == 0 || share->depth > 0 ||
           share->queue.next != share->queue.previous;
}

bool may_serve(const struct pool *pool, const struct share *share, int home)
{
    return !is_away(pool, share, home) || may_serve_anywhere(pool, share);
}

int64_t clock_seen_from(const struct pool *pool, const struct share *share, int home)
{
    return share->clock + (is_away(pool, share, home) ? AWAY_NS : 0);
}

pthread_cond_t *bell_of(struct pool *pool, int home)
{
    return &pool->wake[home - NO_NODE];
}

void wake_workers(struct pool *pool, int node, unsigned count)
{
    for (int home = NO_NODE; home < pool->numa.nodes; home++)
        for (unsigned i = 0; i < count && (node == NO_NODE || home == NO_NODE || home == node); i++)
            pthread_cond_signal(bell_of(pool, home));
}

void wake_all_workers(struct pool *pool)
{
    for (int home = NO_NODE; home < pool->numa.nodes; home++)
        pthread_cond_broadcast(bell_of(pool, home));
}
