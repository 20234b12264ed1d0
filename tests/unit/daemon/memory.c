/* The budget, and the arenas that draw on it. */
#include <sched.h>

#include "daemon/system/arena.h"
#include "kernels/image.h"
#include "tests/unit/daemon/suite.h"

static struct error err;
static struct budget budget;

START_TEST(rings_always_leave_room_for_work)
{
    budget_init(&budget, 100);
    ck_assert(!budget_try(&budget, BUDGET_RINGS, 76));
    ck_assert(!budget_try(&budget, BUDGET_WORK, UINT64_MAX));
    ck_assert(budget_try(&budget, BUDGET_RINGS, 75));
    ck_assert(!budget_try(&budget, BUDGET_RINGS, 1));
    EXPECT_ERROR(budget_wait(&budget, 26, &err), err, ERROR_MEMORY, "--memory");
    ck_assert_int_eq(budget_wait(&budget, 25, &err), 0);
    ck_assert(!budget_try(&budget, BUDGET_WORK, 1));
    budget_return(&budget, BUDGET_RINGS, 75);
    ck_assert(budget_try(&budget, BUDGET_WORK, 75));
    ck_assert(!budget_try(&budget, BUDGET_RINGS, 1));
}
END_TEST

START_TEST(memory_that_never_comes_back_is_an_error)
{
    budget_init(&budget, 100);
    ck_assert(budget_try(&budget, BUDGET_WORK, 60));
    EXPECT_ERROR(budget_wait(&budget, 101, &err), err, ERROR_MEMORY, "--memory"); /* at once */
    budget.patience_ms = 10;
    EXPECT_ERROR(budget_wait(&budget, 50, &err), err, ERROR_MEMORY, "--memory");
    ck_assert(budget_try(&budget, BUDGET_WORK, 40));
}
END_TEST

static void *wait_for_most(void *result)
{
    struct error own;
    *(int *)result = budget_wait(&budget, 90, &own);
    return NULL;
}

START_TEST(small_jobs_cannot_starve_a_large_one)
{
    pthread_t thread;
    int result = 1;
    budget_init(&budget, 100);
    ck_assert(budget_try(&budget, BUDGET_WORK, 20));
    ck_assert_int_eq(pthread_create(&thread, NULL, wait_for_most, &result), 0);
    while (budget_try(&budget, BUDGET_WORK, 0)) /* until the large one is in the queue */
        sched_yield();
    ck_assert_uint_eq(budget_used(&budget, BUDGET_WORK), 20);
    budget_return(&budget, BUDGET_WORK, 20);
    pthread_join(thread, NULL);
    ck_assert(result == 0 && budget_used(&budget, BUDGET_WORK) == 90);
    ck_assert(budget_try(&budget, BUDGET_WORK, 10));
}
END_TEST

static void *contend(void *size)
{
    struct error own;
    for (int i = 0; i < 500; i++) {
        EXPECT(budget_wait(&budget, *(uint64_t *)size, &own) == 0);
        EXPECT(budget_used(&budget, BUDGET_WORK) <= 100);
        budget_return(&budget, BUDGET_WORK, *(uint64_t *)size);
    }
    return NULL;
}

START_TEST(jobs_that_wait_all_get_their_turns)
{
    uint64_t sizes[] = {100, 60, 41, 7};
    pthread_t threads[COUNT_OF(sizes)];
    budget_init(&budget, 100);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, contend, &sizes[i]), 0);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        pthread_join(threads[i], NULL);
    ck_assert_uint_eq(budget_used(&budget, BUDGET_WORK), 0);
}
END_TEST

START_TEST(an_arena_charges_only_beyond_its_standing_block)
{
    static const size_t sizes[] = {0, 1, 64, 100000, ARENA_STANDING, 63, ARENA_STANDING / 2};
    uint8_t *blocks[COUNT_OF(sizes)];
    struct arena arena;
    budget_init(&budget, 4 * ARENA_STANDING);
    ck_assert_int_eq(arena_init(&arena, &budget, ARENA_STANDING, &err), 0);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        blocks[i] = arena_alloc(&arena, sizes[i], &err);
        ck_assert(blocks[i] && (uintptr_t)blocks[i] % 64 == 0);
        memset(blocks[i], (int)i, sizes[i] + ROW_SLACK);
        ck_assert_uint_eq(budget_used(&budget, BUDGET_WORK) / ARENA_STANDING, i >= 4);
    }
    struct arena_mark mark = arena.top;
    uint64_t used = budget_used(&budget, BUDGET_WORK);
    uint8_t *small = arena_alloc(&arena, 10, &err);
    ck_assert_ptr_nonnull(arena_alloc(&arena, ARENA_STANDING, &err));
    arena_rewind(&arena, mark);
    ck_assert_uint_eq(budget_used(&budget, BUDGET_WORK), used);
    ck_assert_ptr_eq(arena_alloc(&arena, 10, &err), small);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        ck_assert(blocks[i][0] == i && blocks[i][sizes[i] + ROW_SLACK - 1] == i);
    arena_clear(&arena);
    ck_assert_uint_eq(budget_used(&budget, BUDGET_WORK), 0);
}
END_TEST

START_TEST(what_an_arena_was_refused_it_can_reserve)
{
    struct arena arena;
    budget_init(&budget, 3 * ARENA_STANDING);
    ck_assert_int_eq(arena_init(&arena, &budget, ARENA_STANDING, &err), 0);
    ck_assert(budget_try(&budget, BUDGET_WORK, ARENA_STANDING));
    ck_assert_int_eq(arena_charge(&arena, ARENA_STANDING, &err), 0);
    ck_assert(!arena_alloc(&arena, ARENA_STANDING, &err) && err.code == ERROR_MEMORY);
    uint64_t wanted = arena_take_wanted(&arena);
    ck_assert(wanted > 2 * ARENA_STANDING && arena_take_wanted(&arena) == 0);

    arena_rewind(&arena, (struct arena_mark){0});
    budget_return(&budget, BUDGET_WORK, ARENA_STANDING);
    ck_assert_int_eq(arena_reserve(&arena, wanted, &err), 0);
    ck_assert(budget_try(&budget, BUDGET_RINGS, budget.limit - wanted));
    for (int attempt = 0; attempt < 2; attempt++) {
        ck_assert_int_eq(arena_charge(&arena, ARENA_STANDING, &err), 0);
        ck_assert_ptr_nonnull(arena_alloc(&arena, ARENA_STANDING, &err));
        arena_rewind(&arena, (struct arena_mark){0});
        ck_assert_uint_eq(budget_used(&budget, BUDGET_WORK), wanted);
    }
    ck_assert_int_eq(arena_reserve(&arena, 0, &err), 0);
    ck_assert_uint_eq(budget_used(&budget, BUDGET_WORK), 0);
    arena_clear(&arena);
}
END_TEST

static void *use_once(struct arena *arena, uint64_t size)
{
    void *data = arena_alloc(arena, size, &err);
    ck_assert_ptr_nonnull(data);
    memset(data, 1, size + ROW_SLACK);
    arena_rewind(arena, (struct arena_mark){0});
    return data;
}

START_TEST(an_arena_keeps_its_largest_block_while_memory_is_plentiful)
{
    struct arena arena;
    budget_init(&budget, 8 * (20 * MIB));
    ck_assert_int_eq(arena_init(&arena, &budget, 0, &err), 0);
    use_once(&arena, 2 * MIB);
    void *largest = use_once(&arena, 5 * MIB);
    ck_assert_ptr_eq(use_once(&arena, 3 * MIB), largest);
    use_once(&arena, 12 * MIB); /* which would pass an eighth */
    ck_assert_uint_eq(budget_used(&budget, BUDGET_WORK) / MIB, 5);

    ck_assert_ptr_eq(arena_alloc(&arena, MIB, &err), largest);
    ck_assert_ptr_ne(use_once(&arena, MIB), largest);
    ck_assert(budget_try_spare(&budget, 0) && budget_try(&budget, BUDGET_WORK, 16 * MIB));
    ck_assert(!budget_try_spare(&budget, 0));
    budget_return(&budget, BUDGET_WORK, 16 * MIB);

    budget.patience_ms = 10; /* it must not wait for itself */
    ck_assert_int_eq(arena_reserve(&arena, budget.limit, &err), 0);
    arena_clear(&arena);
    ck_assert_uint_eq(budget_used(&budget, BUDGET_WORK), 0);
}
END_TEST

TCase *memory_case(void)
{
    return CASE("memory", rings_always_leave_room_for_work,
                memory_that_never_comes_back_is_an_error, small_jobs_cannot_starve_a_large_one,
                jobs_that_wait_all_get_their_turns, an_arena_charges_only_beyond_its_standing_block,
                what_an_arena_was_refused_it_can_reserve,
                an_arena_keeps_its_largest_block_while_memory_is_plentiful);
}
