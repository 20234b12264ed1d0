#include "daemon/system/pressure.h"

#include "daemon/system/steward.h"
#include "tests/unit/daemon/suite.h"

static struct budget budget;

/* The margin is 100, and the daemon has 200. */
static uint64_t observe(struct pressure *pressure, uint64_t available, int64_t ms)
{
    pressure_observe(pressure, &(struct machine){.memory = 1600, .available = available}, 200, ms);
    return pressure->current;
}

START_TEST(it_backs_off_at_once_and_comes_back_slowly)
{
    struct pressure pressure = {.full = 400, .current = 400};
    ck_assert_uint_eq(observe(&pressure, 300, 0), 400);
    ck_assert_uint_eq(observe(&pressure, 20, 1), 120);
    int64_t ms = 1;
    for (; ms < 100000; ms += 200) /* jitter moves nothing */
        ck_assert_uint_eq(observe(&pressure, 20 + ms % 7 * 8, ms), 120);
    ck_assert_uint_eq(observe(&pressure, 1000, ms), 120);
    ms += PRESSURE_CALM_MS;
    ck_assert_uint_eq(observe(&pressure, 1000, ms), 170);
    for (int step = 0; step < 5; step++)
        observe(&pressure, 1000, ms);
    ck_assert_uint_eq(pressure.current, 400);
}
END_TEST

static bool reclaim(void *context, uint64_t bytes)
{
    budget_return(context, BUDGET_CACHES, MIN(bytes, budget_used(context, BUDGET_CACHES)));
    return true;
}

START_TEST(pressure_takes_the_caches_and_refuses_no_ring_or_work)
{
    struct error err;
    budget_init(&budget, 800);
    budget.reclaim = reclaim;
    budget.reclaim_context = &budget;
    ck_assert(budget_try(&budget, BUDGET_RINGS, 100) && budget_try(&budget, BUDGET_CACHES, 600));
    ck_assert(!budget_adjust(&budget, 700, 0) && budget_adjust(&budget, 400, 0));
    ck_assert_uint_eq(budget_used(&budget, BUDGET_CACHES), 250);
    ck_assert(!budget_try(&budget, BUDGET_CACHES, 1) && budget_try(&budget, BUDGET_WORK, 100));
    ck_assert_uint_eq(budget_used(&budget, BUDGET_CACHES), 200);
    budget_adjust(&budget, 0, 0);
    ck_assert(budget_used(&budget, BUDGET_CACHES) == 0 && !budget_try_spare(&budget, 0));
    ck_assert(budget_try(&budget, BUDGET_RINGS, 500) && budget_wait(&budget, 100, &err) == 0);
    ck_assert(!budget_try(&budget, BUDGET_WORK, 1));
}
END_TEST

START_TEST(the_daemons_own_memory_comes_out_of_the_budget)
{
    budget_init(&budget, 512 * MIB);
    ck_assert_uint_eq(steward_set_aside(&budget, 2), 2);
    ck_assert_uint_eq(budget.set_aside, (16 + 1 + 8 + 32) * MIB);
    ck_assert(!budget_try(&budget, BUDGET_WORK, 456 * MIB));
    ck_assert_uint_eq(budget_cache_limit(&budget), (455 - 64) * MIB);
    budget_adjust(&budget, 512 * MIB, 100 * MIB); /* as when a GPU's driver has been loaded */
    ck_assert_uint_eq(budget_cache_limit(&budget), (412 - 64) * MIB);
    ck_assert(budget_try(&budget, BUDGET_WORK, 455 * MIB));

    budget_init(&budget, 512 * MIB);
    ck_assert_uint_eq(steward_set_aside(&budget, 64), 16);
    budget_init(&budget, 64 * MIB);
    steward_set_aside(&budget, 2);
    ck_assert_uint_eq(budget.set_aside, 0);
}
END_TEST

TCase *pressure_case(void)
{
    return CASE("pressure", it_backs_off_at_once_and_comes_back_slowly,
                pressure_takes_the_caches_and_refuses_no_ring_or_work,
                the_daemons_own_memory_comes_out_of_the_budget);
}
