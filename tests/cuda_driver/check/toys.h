/* Small kernels, right and wrong, that take the place of Stoker's in kernel_codes. */
#pragma once

#include "tests/cuda_driver/executor/executor.h"

#define TOYS(X)     \
    X(number, 96)   \
    X(reverse, 64)  \
    X(swap, 64)     \
    X(overtake, 64) \
    X(shuffle, 64)  \
    X(reduce, 512)  \
    X(atomics, 96)  \
    X(garbage, 32)  \
    X(diverge, 64)  \
    X(greedy, 32)   \
    X(poke, 32)     \
    X(linger, 32)

enum toy {
#define TOY_NUMBER(name, threads) TOY_##name,
    TOYS(TOY_NUMBER)
#undef TOY_NUMBER
};

/* What `diverge` does, by its `tasks`. */
enum divergence {
    BLOCK_RETURNS,
    HALF_WARPS_SHUFFLE,
    THREAD_MISSES_BARRIER,
    TWO_BARRIERS,
    LANE_MISSES_SHUFFLE,
    LANE_WAITS_AT_BARRIER,
    TWO_SHUFFLES,
    SOURCE_NOT_IN_MASK,
};

/* Where `reverse` and `swap` wait, as STANDIN_SKIP_BARRIER names it. */
const char *toy_barrier(enum toy toy);
