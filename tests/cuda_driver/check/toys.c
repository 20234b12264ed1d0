#include "tests/cuda_driver/check/toys.h"

#include "tests/cuda_driver/executor/prelude.h"

#include <stdio.h>

#define ALL UINT32_MAX

struct words {
    uint32_t at[64];
};

static inline uint32_t place(void)
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

/* Lists the threads in the order in which they run. */
KERNEL(number, 1)(uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count)
{
    ((uint32_t *)slot)[atomicAdd((uint32_t *)memory, 1)] = place();
}

/* Reverses each block's part of the `count` words at `tasks`. */
KERNEL(reverse, 1)(uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count)
{
    SHARED(struct words, shared);
    shared->at[threadIdx.x] = ((uint32_t *)(memory + tasks))[place()];
    __syncthreads();
    if (place() < count)
        ((uint32_t *)slot)[place()] = shared->at[blockDim.x - 1 - threadIdx.x];
}
static const int reverse_barrier = __LINE__ - 4;

/* The same for each warp's part. */
KERNEL(swap, 1)(uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count)
{
    SHARED(struct words, shared);
    shared->at[threadIdx.x] = ((uint32_t *)memory)[place()];
    __syncwarp();
    ((uint32_t *)slot)[place()] = shared->at[threadIdx.x ^ 31];
}
static const int swap_barrier = __LINE__ - 3;

/* Counts the blocks in which warp 0 passes ten warp operations before warp 1 has started. */
KERNEL(overtake, 1)(uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count)
{
    if (threadIdx.x >= 32) {
        memory[blockIdx.x] = 1;
        return;
    }
    for (int i = 0; i < 10; i++)
        __syncwarp();
    if (threadIdx.x == 0 && !memory[blockIdx.x])
        atomicAdd((uint32_t *)slot, 1);
}

KERNEL(shuffle, 1)(uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count)
{
    int64_t *results = (int64_t *)slot + 4 * (size_t)threadIdx.x;
    int32_t value = -(int32_t)threadIdx.x;
    results[0] = __shfl_sync(ALL, value, count);
    results[1] = __shfl_up_sync(ALL, value, count);
    results[2] = __shfl_down_sync(ALL, value, count);
    results[3] = __shfl_xor_sync(ALL, (uint32_t)value, count);
}

/* Sums the numbers of all threads, `count` times. */
KERNEL(reduce, 1)(uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count)
{
    SHARED(struct words, shared);
    for (uint32_t round = 0; round < count; round++) {
        uint32_t sum = place();
        for (unsigned delta = 16; delta; delta /= 2)
            sum += __shfl_down_sync(ALL, sum, delta);
        if (threadIdx.x % 32 == 0)
            shared->at[threadIdx.x / 32] = sum;
        __syncthreads();
        if (threadIdx.x < blockDim.x / 32)
            atomicAdd((uint32_t *)slot, shared->at[threadIdx.x]);
        __syncthreads();
    }
}

KERNEL(atomics, 1)(uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count)
{
    uint32_t *words = (uint32_t *)memory;
    atomicAdd(&words[0], gridDim.x);
    uint32_t firsts = atomicOr(&words[1], 1U << threadIdx.x % 8) == 0;
    firsts += atomicMin(&words[2], 7 + (place() << 24)) == ALL;
    firsts += atomicMax(&words[3], 7 + (place() << 24)) == 0;
    atomicAdd(&words[4], firsts);
}

/* Shows a word of shared memory as each block finds it, and then clears it. */
KERNEL(garbage, 1)(uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count)
{
    SHARED(
        struct { uint32_t at[12 << 10]; }, shared);
    if (threadIdx.x == 0) {
        ((uint32_t *)slot)[blockIdx.x] = shared->at[count];
        shared->at[count] = 0;
    }
}

KERNEL(diverge, 1)(uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count)
{
    bool odd_one = blockIdx.x == 1 && threadIdx.x == 37;
    if (tasks == BLOCK_RETURNS && blockIdx.x == 1)
        return;
    if (tasks == HALF_WARPS_SHUFFLE)
        (void)__shfl_xor_sync(0xffffU << (threadIdx.x & 16), 0, 15);
    if (tasks == SOURCE_NOT_IN_MASK && odd_one)
        (void)__shfl_sync(1 << 5, 0, 6);
    if (tasks == TWO_SHUFFLES && odd_one)
        (void)__shfl_sync(ALL, 0, 1);
    else if (!odd_one || (tasks != LANE_MISSES_SHUFFLE && tasks != LANE_WAITS_AT_BARRIER))
        (void)__shfl_sync(ALL, 0, 0);
    if (odd_one && (tasks == THREAD_MISSES_BARRIER || tasks == LANE_MISSES_SHUFFLE))
        return;
    if (odd_one && tasks == TWO_BARRIERS) {
        __syncthreads();
        return;
    }
    __syncthreads();
}

KERNEL(greedy, 1)(uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count)
{
    SHARED(
        struct { uint8_t at[(48 << 10) + 1]; }, shared);
    shared->at[threadIdx.x] = 0;
}

/* Writes a byte at `tasks`, a signed place in `memory`, or else in shared memory. */
KERNEL(poke, 1)(uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count)
{
    SHARED(struct words, shared);
    __syncthreads();
    (memory ? memory : (uint8_t *)shared)[(int32_t)tasks] = 1;
}

/* Keeps using `memory` for a time that grows with `count`. */
KERNEL(linger, 1)(uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        atomicAdd((uint32_t *)memory, 1);
}

#define TOY_CODE(name, threads) {#name, threads, stoker_##name},
const struct kernel_code kernel_codes[] = {TOYS(TOY_CODE){0}};

const char *toy_barrier(enum toy toy)
{
    static char name[32];
    snprintf(name, sizeof name, "toys.c:%d", toy == TOY_swap ? swap_barrier : reverse_barrier);
    return name;
}
