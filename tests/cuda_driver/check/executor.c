/* The executor on its own. */
#include "tests/cuda_driver/check/support.h"
#include "tests/cuda_driver/check/toys.h"

#include <pthread.h>

static struct findings findings;

static bool run(enum toy toy, unsigned blocks, void *memory, void *slot, uint32_t tasks,
                uint32_t count)
{
    return execute_kernel((enum gpu_kernel)toy, blocks, memory, slot, tasks, count, &findings);
}

static void assert_broke(const char *rule, const char *detail)
{
    ck_assert_pstr_eq(findings.rule, rule);
    ck_assert_msg(strstr(findings.detail, detail), "it says: %s", findings.detail);
}

enum {
    NUMBERED = 20 * 96
};

static void number(uint64_t seed, uint32_t order[NUMBERED])
{
    uint32_t count = 0;
    struct kernel_launch launch = {.kernel = &kernel_codes[TOY_number],
                                   .blocks = 20,
                                   .threads = 96,
                                   .memory = (uint8_t *)&count,
                                   .slot = (uint8_t *)order,
                                   .seed = seed};
    ck_assert(execute_launch(&launch, &findings));
    ck_assert_uint_eq(count, NUMBERED);
}

TEST(every_thread_runs_once_in_an_order_that_the_seed_decides)
{
    uint32_t order[NUMBERED], again[NUMBERED];
    bool seen[NUMBERED] = {0};
    unsigned threads_back = 0, blocks_back = 0, as_in_last_block = 0;
    number(1, order);
    for (unsigned i = 0; i < NUMBERED; i++) {
        seen[order[i]] = true;
        threads_back += i % 96 && order[i] < order[i - 1];
        blocks_back += i && order[i] / 96 < order[i - 1] / 96;
        as_in_last_block += i >= 96 && order[i] % 96 == order[i - 96] % 96;
    }
    ck_assert_ptr_null(memchr(seen, false, sizeof seen));
    ck_assert(threads_back > 850 && threads_back < 1050);
    ck_assert(blocks_back > 4 && blocks_back < 15);
    ck_assert_uint_lt(as_in_last_block, 50);
    number(1, again);
    ck_assert_mem_eq(order, again, sizeof order);
    number(2, again);
    ck_assert_mem_ne(order, again, sizeof order);
}

TEST(each_call_of_the_direct_entry_has_a_new_order)
{
    uint32_t orders[2][96];
    for (int i = 0; i < 2; i++)
        ck_assert(run(TOY_number, 1, &(uint32_t){0}, orders[i], 0, 0));
    ck_assert_mem_ne(orders[0], orders[1], sizeof *orders);
}

static unsigned wrong_words(enum toy toy)
{
    uint32_t words[128], result[128], wrong = 0;
    for (uint32_t i = 0; i < 128; i++)
        words[i] = i;
    ck_assert(run(toy, 2, words, result, 0, 128));
    for (uint32_t i = 0; i < 128; i++)
        wrong += result[i] != (i ^ (toy == TOY_swap ? 31 : 63));
    return wrong;
}

/* Of two threads that exchange words, the one that runs first finds garbage. */
TEST_EACH(a_missing_barrier_changes_the_result, 2)
{
    enum toy toy = _i ? TOY_swap : TOY_reverse;
    ck_assert_uint_eq(wrong_words(toy), 0);
    set("STANDIN_SKIP_BARRIER", toy_barrier(toy));
    ck_assert_uint_eq(wrong_words(toy), 64);
    ck_assert_uint_eq(findings.skipped, 128);
    set("STANDIN_SKIP_BARRIER", toy_barrier(toy) + 1); /* the same line of another file */
    ck_assert_uint_eq(wrong_words(toy), 0);
    ck_assert_uint_eq(findings.skipped, 0);
}

TEST(one_warp_can_get_far_ahead_of_another)
{
    uint8_t started[200] = {0};
    uint32_t overtaken = 0;
    ck_assert(run(TOY_overtake, sizeof started, started, &overtaken, 0, 0));
    ck_assert(overtaken > 25 && overtaken < 75);
}

TEST(shuffles_give_what_cuda_gives)
{
    /* A lane, the operand, and the lanes that it reads: by number, up, down and by xor. */
    static const int cases[][6] = {
        {0, 1, 1, 0, 1, 1},     {31, 1, 1, 30, 31, 30}, {5, 5, 5, 0, 10, 0},    {4, 5, 5, 4, 9, 1},
        {26, 5, 5, 21, 31, 31}, {27, 5, 5, 22, 27, 30}, {16, 16, 16, 0, 16, 0}, {9, 0, 0, 9, 9, 9},
        {0, 31, 31, 0, 31, 31}, {10, 35, 3, 7, 13, 9},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        int64_t results[64][4];
        ck_assert(run(TOY_shuffle, 1, NULL, results, 0, cases[i][1]));
        for (int first = 0; first < 64; first += 32) {
            const int64_t *got = results[first + cases[i][0]];
            for (int kind = 0; kind < 3; kind++)
                ck_assert_int_eq(got[kind], -(first + cases[i][2 + kind]));
            ck_assert_int_eq(got[3], (uint32_t) - (first + cases[i][5]));
        }
    }
}

static void *reduce(void *sum)
{
    for (int i = 0; i < 4; i++)
        execute_kernel((enum gpu_kernel)TOY_reduce, 3, NULL, sum, 0, 2, &(struct findings){0});
    return NULL;
}

TEST(several_threads_can_run_kernels_at_once)
{
    uint32_t sums[3] = {0};
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, reduce, &sums[i]), 0);
    for (int i = 0; i < 3; i++) {
        pthread_join(threads[i], NULL);
        ck_assert_uint_eq(sums[i], 4 * 2 * (1536 * 1535 / 2));
    }
}

TEST(atomics_are_unsigned_and_return_the_old_value)
{
    uint32_t words[] = {0, 0, UINT32_MAX, 0, 0};
    const uint32_t expected[] = {2 * 192, 0xff, 7, 7 + (191U << 24), 3};
    ck_assert(run(TOY_atomics, 2, words, NULL, 0, 0));
    ck_assert_mem_eq(words, expected, sizeof words);
}

TEST_EACH(each_block_finds_new_garbage_in_shared_memory, 2)
{
    uint32_t found[4];
    ck_assert(run(TOY_garbage, 4, NULL, found, 0, _i ? (12 << 10) - 1 : 0));
    for (int i = 0; i < 4; i++)
        ck_assert(found[i] && found[i] != found[(i + 1) % 4]);
}

TEST(blocks_may_return_early_and_half_warps_may_shuffle)
{
    ck_assert(run(TOY_diverge, 3, NULL, NULL, BLOCK_RETURNS, 0));
    ck_assert(run(TOY_diverge, 3, NULL, NULL, HALF_WARPS_SHUFFLE, 0));
}

static const struct {
    enum divergence divergence;
    const char *rule, *detail;
} divergences[] = {
    {THREAD_MISSES_BARRIER, "barrier", "diverge, block 1: 1 of 64 threads never reach toys.c:"},
    {TWO_BARRIERS, "barrier", "and others at toys.c:"},
    {LANE_MISSES_SHUFFLE, "warp", "lanes 0x20 of warp 1 never reach toys.c:"},
    {LANE_WAITS_AT_BARRIER, "warp", "lanes 0x20 of warp 1 never reach toys.c:"},
    {TWO_SHUFFLES, "warp", "warp 1 waits at toys.c:"},
    {SOURCE_NOT_IN_MASK, "warp", "lane 5 reads lane 6"},
};

TEST_EACH(divergence_is_reported_and_later_launches_work, sizeof divergences / sizeof *divergences)
{
    for (int round = 0; round < 5; round++) {
        ck_assert(!run(TOY_diverge, 3, NULL, NULL, divergences[_i].divergence, 0));
        assert_broke(divergences[_i].rule, divergences[_i].detail);
        ck_assert_uint_eq(wrong_words(TOY_swap), 0);
    }
}

TEST(shared_memory_ends_at_48_kib)
{
    ck_assert(!run(TOY_greedy, 1, NULL, NULL, 0, 0));
    assert_broke("shared-memory", "49153 bytes");
}

TEST(a_launch_needs_blocks_of_the_kernels_size)
{
    struct kernel_launch launch = {.kernel = &kernel_codes[TOY_number], .blocks = 1, .threads = 64};
    ck_assert(!execute_launch(&launch, &findings));
    assert_broke("launch", "1 blocks of 64 threads");
    ck_assert(!run(TOY_number, 0, NULL, NULL, 0, 0));
    assert_broke("launch", "0 blocks");
}
