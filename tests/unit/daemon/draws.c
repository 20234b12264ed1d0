/* Philox, the shuffle, and the elementary functions that draws go through. */
#include <float.h>
#include <math.h>

#include "daemon/dataset/order.h"
#include "kernels/portable_math.h"
#include "kernels/random.h"
#include "tests/unit/daemon/suite.h"

/* The answers that Philox's authors publish with Random123. */
START_TEST(philox_gives_the_known_answers)
{
    static const struct {
        uint32_t counter[4];
        uint64_t key;
        uint32_t answer[4];
    } known[] = {
        {{0}, 0, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
        {{~0U, ~0U, ~0U, ~0U}, ~0ULL, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
        {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
         0x299f31d0a4093822,
         {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        uint32_t block[4];
        philox(memcpy(block, known[i].counter, sizeof(block)), known[i].key);
        ck_assert_mem_eq(block, known[i].answer, sizeof(block));
    }
    struct draws draws = {.seed = 0x299f31d0a4093822,
                          .position = 0x8a2e85a308d3,
                          .epoch = 0x03707344,
                          .stream = 0x1319,
                          .next = 0x243f6a88};
    ck_assert_uint_eq(draw_bits(&draws), 0x94fdccebd16cfe09);
    ck_assert_uint_eq(draws.next, 0x243f6a89);
}
END_TEST

START_TEST(a_shuffle_is_a_permutation)
{
    static const uint64_t sizes[] = {1, 2, 3, 100, 255, 256, 257, 511, 512, 513, 4097};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        AUTO_FREE uint8_t *seen = calloc(sizes[i], 1);
        for (uint64_t place = 0; place < sizes[i]; place++) {
            uint64_t index = shuffled(place, sizes[i], i, 3);
            EXPECT(index < sizes[i] && seen[index]++ == 0);
        }
    }
    int high = 0;
    for (uint64_t place = 0; place < 1000; place++)
        high += shuffled(place, MAX_POSITION, 0, 0) > MAX_POSITION / 2;
    ck_assert(high > 430 && high < 570);
}
END_TEST

/* Chi-square must be within five standard deviations of its mean, on either side. */
static void expect_uniform(const unsigned *counts, size_t cells, double each)
{
    double sum = 0, freedom = (double)cells - 1;
    for (size_t i = 0; i < cells; i++)
        sum += (counts[i] - each) * (counts[i] - each) / each;
    ck_assert_double_eq_tol(sum, freedom, 5 * sqrt(2 * freedom));
}

START_TEST(every_order_of_a_few_samples_is_as_likely)
{
    unsigned counts[24] = {0};
    for (uint32_t epoch = 0; epoch < 24 * 50; epoch++) {
        uint64_t order[4], rank = 0;
        for (int i = 0; i < 4; i++) {
            int smaller = 0;
            order[i] = shuffled(i, 4, 1, epoch);
            for (int k = 0; k < i; k++)
                smaller += order[k] < order[i];
            rank += smaller * (i == 3 ? 6 : i);
        }
        counts[rank]++;
    }
    expect_uniform(counts, COUNT_OF(counts), 50);
}
END_TEST

START_TEST(neighbours_land_anywhere_and_at_any_distance)
{
    enum {
        SIZE = 500,
        EACH = 40
    };
    unsigned places[SIZE] = {0}, distances[SIZE - 1] = {0};
    for (uint64_t seed = 0; seed < (uint64_t)SIZE * EACH; seed++) {
        uint64_t first = shuffled(0, SIZE, seed, 0), second = shuffled(1, SIZE, seed, 0);
        places[first]++;
        distances[(second + SIZE - first) % SIZE - 1]++;
    }
    expect_uniform(places, SIZE, EACH);
    expect_uniform(distances, SIZE - 1, (double)SIZE * EACH / (SIZE - 1));
}
END_TEST

START_TEST(exp_and_log_are_accurate_and_the_same_everywhere)
{
    struct draws draws = {0};
    uint64_t digest = 0;
    for (int i = 0; i < 20000; i++) {
        double x = draw_uniform(&draws, -1, 1) * (i % 2 ? 700 : 1), y = portable_exp(x);
        double results[] = {y, portable_log(y)};
        EXPECT(fabs(y - exp(x)) <= 3 * DBL_EPSILON * y);
        EXPECT(fabs(results[1] - log(y)) <= 3 * DBL_EPSILON * fabs(log(y)));
        uint64_t bits[2];
        memcpy(bits, results, sizeof(bits));
        digest = (digest * 1000003 + bits[0]) * 1000003 + bits[1];
    }
    ck_assert(portable_exp(0) == 1 && portable_log(1) == 0);
    ck_assert_uint_eq(digest, 12051932194743247029U);
}
END_TEST

START_TEST(sine_and_cosine_are_accurate)
{
    struct draws draws = {0};
    for (int i = 0; i < 20000; i++) {
        double x = i % 4 ? draw_uniform(&draws, -1, 1) * (i % 2 ? 1e6 : 7) : i * M_PI / 180;
        EXPECT(fabs(portable_sin(x) - sin(x)) <= 3 * DBL_EPSILON * fabs(sin(x)));
        EXPECT(fabs(portable_cos(x) - cos(x)) <= 3 * DBL_EPSILON * fabs(cos(x)));
    }
    ck_assert(portable_sin(0) == 0 && portable_cos(0) == 1);
}
END_TEST

START_TEST(normal_draws_and_shares_have_their_moments)
{
    enum {
        COUNT = 100000
    };
    struct draws draws = {0};
    double sums[2] = {0}, squares[2] = {0};
    for (int i = 0; i < COUNT; i++) {
        double shares[3];
        draw_shares(&draws, (double[]){0.2, 0.8, 3}, shares, 3);
        double values[] = {draw_normal(&draws, 1, 2), shares[0]};
        for (int k = 0; k < 2; k++) {
            sums[k] += values[k] / COUNT;
            squares[k] += values[k] * values[k] / COUNT;
        }
    }
    ck_assert(fabs(sums[0] - 1) < 0.03 && fabs(squares[0] - 5) < 0.1);
    /* A share's moments are a / A and a (a + 1) / (A (A + 1)). */
    ck_assert(fabs(sums[1] - 0.05) < 0.002 && fabs(squares[1] - 0.012) < 0.001);
}
END_TEST

TCase *draws_case(void)
{
    return CASE("draws", philox_gives_the_known_answers, a_shuffle_is_a_permutation,
                every_order_of_a_few_samples_is_as_likely,
                neighbours_land_anywhere_and_at_any_distance,
                exp_and_log_are_accurate_and_the_same_everywhere, sine_and_cosine_are_accurate,
                normal_draws_and_shares_have_their_moments);
}
