#include "daemon/system/budget.h"

#include <assert.h>
#include <string.h>

#define PATIENCE_MS 30000
#define LEAST_FOR_USES (64 * MIB)

void budget_init(struct budget *budget, uint64_t limit)
{
    *budget = (struct budget){.limit = limit,
                              .current = limit,
                              .patience_ms = PATIENCE_MS,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
}

static uint64_t countable(const struct budget *budget, uint64_t own)
{
    return MIN(own, budget->limit - MIN(budget->limit, LEAST_FOR_USES));
}

void budget_set_aside(struct budget *budget, uint64_t bytes)
{
    budget->own = budget->set_aside = countable(budget, MIN(bytes, budget->limit / 4));
}

struct budget_report budget_report(struct budget *budget)
{
    pthread_mutex_lock(&budget->lock);
    struct budget_report report = {.current = budget->current, .own = budget->own};
    memcpy(report.used, budget->used, sizeof(report.used));
    pthread_mutex_unlock(&budget->lock);
    return report;
}

uint64_t budget_ring_limit(const struct budget *budget)
{
    return (budget->limit - budget->set_aside) / 4 * 3;
}

uint64_t budget_used(struct budget *budget, enum budget_use use)
{
    pthread_mutex_lock(&budget->lock);
    uint64_t used = budget->used[use];
    pthread_mutex_unlock(&budget->lock);
    return used;
}

static uint64_t all_used(const struct budget *budget)
{
    uint64_t used = 0;
    for (int use = 0; use < BUDGET_USES; use++)
        used += budget->used[use];
    return used;
}

static uint64_t room(const struct budget *budget)
{
    return budget->limit - budget->set_aside - all_used(budget);
}

/* By how much `bytes` more would pass the current limit. */
static uint64_t excess(const struct budget *budget, uint64_t bytes)
{
    uint64_t total = budget->own + all_used(budget) + bytes;
    return total - MIN(total, budget->current);
}

static uint64_t cache_limit(const struct budget *budget)
{
    uint64_t others =
        budget->own + all_used(budget) - budget->used[BUDGET_CACHES] + budget->current / 8;
    return budget->current - MIN(budget->current, others);
}

uint64_t budget_cache_limit(struct budget *budget)
{
    pthread_mutex_lock(&budget->lock);
    uint64_t limit = cache_limit(budget);
    pthread_mutex_unlock(&budget->lock);
    return limit;
}

/* Lets go of the lock while the caches give way. */
static void make_room(struct budget *budget, uint64_t bytes)
{
    for (bool gave = true; gave && excess(budget, bytes) > 0 && budget->used[BUDGET_CACHES] > 0 &&
                           bytes <= room(budget) + budget->used[BUDGET_CACHES];) {
        uint64_t short_by = excess(budget, bytes);
        pthread_mutex_unlock(&budget->lock);
        gave = budget->reclaim && budget->reclaim(budget->reclaim_context, short_by);
        pthread_mutex_lock(&budget->lock);
    }
}

/* Caches that have to give way go down to their limit, so that they need not do so at every look.
 */
bool budget_adjust(struct budget *budget, uint64_t current, uint64_t own)
{
    pthread_mutex_lock(&budget->lock);
    budget->current = MIN(current, budget->limit);
    budget->own = MAX(budget->set_aside, countable(budget, MIN(own, budget->limit / 2)));
    uint64_t caches = budget->used[BUDGET_CACHES];
    uint64_t surplus = excess(budget, 0) > 0 ? caches - MIN(caches, cache_limit(budget)) : 0;
    pthread_mutex_unlock(&budget->lock);
    return surplus > 0 && budget->reclaim && budget->reclaim(budget->reclaim_context, surplus);
}

bool budget_try(struct budget *budget, enum budget_use use, uint64_t bytes)
{
    pthread_mutex_lock(&budget->lock);
    if (use == BUDGET_RINGS ? bytes <= budget_ring_limit(budget) - budget->used[use]
                            : use == BUDGET_WORK && budget->turn == budget->next_turn)
        make_room(budget, bytes);
    bool fits = bytes <= room(budget);
    if (use == BUDGET_CACHES)
        fits =
            budget->used[use] + bytes <= cache_limit(budget) && budget->turn == budget->next_turn;
    else if (use == BUDGET_RINGS)
        fits &= bytes <= budget_ring_limit(budget) - budget->used[use];
    else
        fits &= budget->turn == budget->next_turn; /* small jobs must not starve a large one */
    if (fits)
        budget->used[use] += bytes;
    pthread_mutex_unlock(&budget->lock);
    return fits;
}

bool budget_try_spare(struct budget *budget, uint64_t bytes)
{
    pthread_mutex_lock(&budget->lock);
    bool fits = excess(budget, bytes) == 0 &&
                budget->used[BUDGET_WORK] + bytes <= budget->current / 8 &&
                budget->turn == budget->next_turn;
    if (fits)
        budget->used[BUDGET_WORK] += bytes;
    pthread_mutex_unlock(&budget->lock);
    return fits;
}

/* For other jobs to end, or to let go of what they are reading from the caches. */
static bool worth_waiting(const struct budget *budget, uint64_t bytes)
{
    return bytes > room(budget) && bytes <= budget->limit - budget->set_aside &&
           (budget->used[BUDGET_WORK] > 0 || bytes <= room(budget) + budget->used[BUDGET_CACHES]);
}

int budget_wait(struct budget *budget, uint64_t bytes, struct error *err)
{
    pthread_mutex_lock(&budget->lock);
    uint64_t turn = budget->next_turn++;
    while (budget->turn != turn)
        pthread_cond_wait(&budget->changed, &budget->lock);
    int64_t end = clock_ns(CLOCK_REALTIME) + budget->patience_ms * INT64_C(1000000);
    const struct timespec deadline = {end / 1000000000, end % 1000000000};
    do
        make_room(budget, bytes);
    while (worth_waiting(budget, bytes) &&
           pthread_cond_timedwait(&budget->changed, &budget->lock, &deadline) == 0);
    uint64_t left = room(budget);
    if (bytes <= left)
        budget->used[BUDGET_WORK] += bytes;
    budget->turn++;
    pthread_cond_broadcast(&budget->changed);
    pthread_mutex_unlock(&budget->lock);
    if (bytes > left)
        return error_set(err, ERROR_MEMORY,
                         "it needs %.1f MiB to decode, and the daemon's budget of %.1f MiB has "
                         "%.1f MiB left; start stokerd with a larger --memory",
                         in_mib(bytes), in_mib(budget->limit), in_mib(left));
    return 0;
}

void budget_return(struct budget *budget, enum budget_use use, uint64_t bytes)
{
    if (bytes == 0)
        return;
    pthread_mutex_lock(&budget->lock);
    assert(bytes <= budget->used[use]);
    budget->used[use] -= bytes;
    pthread_cond_broadcast(&budget->changed);
    pthread_mutex_unlock(&budget->lock);
}
