#include "daemon/system/steward.h"

#include <malloc.h>

#include "daemon/system/arena.h"
#include "daemon/system/figures.h"
#include "daemon/system/thread.h"

#define BUSY_MS 25
#define MACHINE_MS 200
#define TRIM_MS 1000
#define IDLE_MS 5000

#define PROGRAM_BYTES (16 * MIB) /* text, libraries and the loop's heap */
#define THREAD_BYTES (MIB / 2)   /* a stack, a heap and an io_uring */
#define LEAST_STANDING_ARENAS 8

struct resident {
    uint64_t anonymous, files, shared;
};

static uint64_t index_allowance(const struct budget *budget)
{
    return MAX(budget->limit / 16, 4 * MIB);
}

unsigned steward_set_aside(struct budget *budget, unsigned threads)
{
    uint64_t arenas = MIN(threads, MAX(budget->limit / 8 / ARENA_STANDING, LEAST_STANDING_ARENAS));
    budget_set_aside(budget, PROGRAM_BYTES + threads * THREAD_BYTES + arenas * ARENA_STANDING +
                                 index_allowance(budget));
    return (unsigned)arenas;
}

static bool measure_resident(struct resident *resident)
{
    char text[4096];
    if (!figures_read("/proc/self", "status", text, sizeof(text)))
        return false;
    *resident =
        (struct resident){figures_find(text, "RssAnon:", 0), figures_find(text, "RssFile:", 0),
                          figures_find(text, "RssShmem:", 0)};
    return true;
}

/* An index on a tmpfs counts as shared memory, as slots do. */
static uint64_t mapped_bytes(const struct resident *resident, uint64_t rings)
{
    return resident->files + resident->shared - MIN(resident->shared, rings);
}

/* The pages stay in the page cache, so each costs only a minor fault when it is next wanted. Part
 * of the allowance is for what is mapped between two looks. */
static void limit_index(struct steward *steward, struct resident *resident, uint64_t rings)
{
    uint64_t allowance = index_allowance(steward->budget), mapped = mapped_bytes(resident, rings);
    steward->mapped_without_index = MIN(steward->mapped_without_index, mapped);
    if (mapped - steward->mapped_without_index <= allowance - MIN(allowance / 2, 64 * MIB))
        return;
    steward->unmap_index(steward->context);
    measure_resident(resident);
    steward->mapped_without_index = mapped_bytes(resident, rings);
}

/* What no charge explains. Shared memory beyond the rings is listings, which are the trainers'. */
static uint64_t own_bytes(const struct resident *resident, const struct budget_report *report)
{
    uint64_t rings = report->used[BUDGET_RINGS], all = resident->anonymous + resident->files;
    uint64_t charged = report->used[BUDGET_WORK] + report->used[BUDGET_CACHES] + rings -
                       MIN(rings, resident->shared);
    return all - MIN(all, charged);
}

static void give_heap_back(struct steward *steward)
{
    steward->trimmed_at = now_ms();
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

/* Charges come and go meanwhile, so each counts at the higher of two readings. */
static uint64_t look_at_process(struct steward *steward, struct budget_report *report)
{
    struct resident resident;
    struct budget_report before = budget_report(steward->budget);
    bool known = measure_resident(&resident);
    *report = budget_report(steward->budget);
    if (!known)
        return report->own;
    for (int use = 0; use < BUDGET_USES; use++)
        before.used[use] = MAX(before.used[use], report->used[use]);
    limit_index(steward, &resident, before.used[BUDGET_RINGS]);
    return own_bytes(&resident, &before);
}

static void look(struct steward *steward)
{
    struct budget_report report;
    uint64_t own = look_at_process(steward, &report);
    if (now_ms() - steward->measured_at >= MACHINE_MS) {
        struct machine machine = machine_measure(steward->top);
        uint64_t held = report.own;
        for (int use = 0; use < BUDGET_USES; use++)
            held += report.used[use];
        steward->measured_at = now_ms();
        pressure_observe(&steward->pressure, &machine, held, steward->measured_at);
    }
    bool outgrown = report.own > steward->budget->set_aside;
    if (budget_adjust(steward->budget, steward->pressure.current, own) ||
        (outgrown && now_ms() - steward->trimmed_at >= TRIM_MS))
        give_heap_back(steward);
}

static void sleep_for(struct steward *steward, int64_t ms)
{
    int64_t end = now_ms() + ms;
    pthread_cond_timedwait(&steward->wake, &steward->lock,
                           &(struct timespec){end / 1000, end % 1000 * 1000000});
}

/* With the lock held. */
static void pause_between_looks(struct steward *steward)
{
    steward->resting = !atomic_exchange(&steward->stirred, false);
    if (!steward->resting)
        sleep_for(steward, BUSY_MS);
    else if (budget_used(steward->budget, BUDGET_CACHES) > 0)
        sleep_for(steward, IDLE_MS);
    else
        pthread_cond_wait(&steward->wake, &steward->lock);
}

static void *run_steward(void *argument)
{
    struct steward *steward = argument;
    for (;;) {
        pthread_mutex_lock(&steward->lock);
        if (!steward->stopping)
            pause_between_looks(steward);
        bool stopping = steward->stopping;
        pthread_mutex_unlock(&steward->lock);
        if (stopping)
            return NULL;
        look(steward);
    }
}

int steward_start(struct steward *steward, struct error *err)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&steward->wake, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&steward->lock, NULL);
    steward->pressure.full = steward->pressure.current = steward->budget->limit;
    steward->mapped_without_index = UINT64_MAX;
    look(steward);
    return thread_start(&steward->thread, "memory", run_steward, steward, err);
}

void steward_stop(struct steward *steward)
{
    pthread_mutex_lock(&steward->lock);
    steward->stopping = true;
    pthread_cond_signal(&steward->wake);
    pthread_mutex_unlock(&steward->lock);
    pthread_join(steward->thread, NULL);
}

void steward_stir(struct steward *steward)
{
    if (atomic_exchange(&steward->stirred, true))
        return;
    pthread_mutex_lock(&steward->lock);
    if (steward->resting)
        pthread_cond_signal(&steward->wake);
    pthread_mutex_unlock(&steward->lock);
}
