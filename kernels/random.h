/* Counter-based random numbers, as docs/determinism.md specifies them. Any draw can be computed
 * alone, so no result depends on which thread came first. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/anywhere.h"

/* Streams 0, 1, ... belong to a transform's random steps, in order. */
enum {
    STREAM_REPLACEMENT = 0xfffe,
    STREAM_SHUFFLE = 0xffff,
};

struct draws {
    uint64_t seed;
    uint64_t position; /* below 2^48 */
    uint32_t epoch;
    uint16_t stream;
    uint32_t next; /* the number of the next draw */
};

/* Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), in place. */
ANYWHERE void philox(uint32_t block[4], uint64_t key)
{
    uint32_t low = (uint32_t)key, high = (uint32_t)(key >> 32);
    for (int round = 0; round < 10; round++, low += 0x9e3779b9, high += 0xbb67ae85) {
        uint64_t first = 0xd2511f53ULL * block[0], second = 0xcd9e8d57ULL * block[2];
        block[0] = (uint32_t)(second >> 32) ^ block[1] ^ low;
        block[1] = (uint32_t)second;
        block[2] = (uint32_t)(first >> 32) ^ block[3] ^ high;
        block[3] = (uint32_t)first;
    }
}

static inline uint64_t draw_bits(struct draws *draws)
{
    uint32_t block[4] = {draws->next++, (uint32_t)draws->position,
                         (uint32_t)(draws->position >> 32) | (uint32_t)draws->stream << 16,
                         draws->epoch};
    philox(block, draws->seed);
    return block[0] | (uint64_t)block[1] << 32;
}

/* A whole number in [0, count). */
static inline uint64_t draw_below(struct draws *draws, uint64_t count)
{
    return (uint64_t)((unsigned __int128)draw_bits(draws) * count >> 64);
}

/* A real number in [low, high). */
static inline double draw_uniform(struct draws *draws, double low, double high)
{
    return low + (high - low) * ((double)(draw_bits(draws) >> 11) * 0x1p-53);
}

/* A whole number in [low, high], both included. */
static inline int64_t draw_between(struct draws *draws, int64_t low, int64_t high)
{
    return low + (int64_t)draw_below(draws, high - low + 1);
}

static inline bool draw_chance(struct draws *draws, double p)
{
    return draw_uniform(draws, 0, 1) < p;
}

/* The first index whose running sum of weights exceeds one uniform draw times their total. Some
 * weight is positive. */
size_t draw_weighted(struct draws *draws, const double *weights, size_t count);

/* 0 to count - 1 in any order: for i from 0 to count - 2, place i swaps with i + below(count - i).
 */
void draw_permutation(struct draws *draws, int *order, int count);

/* Box and Muller's sqrt(-2 ln(1 - u)) cos(2 pi v), from two uniform draws. */
double draw_normal(struct draws *draws, double mean, double deviation);

/* Shares that add up to 1, from Dirichlet's distribution; with two, the first is from the beta
 * distribution. Each is a gamma variate by Marsaglia and Tsang's method, in turn. */
void draw_shares(struct draws *draws, const double *alphas, double *shares, int count);
