/* Makes a kernel's source into C: the macros of kernels/cuda/language.h, and CUDA's built-ins. */
#pragma once

#include <stdbool.h>

#include "tests/cuda_driver/executor/simt.h"

/* All kernels have the same parameters, and some pragmas are for nvcc. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunknown-pragmas"

#define KERNEL(name, blocks) static void stoker_##name

#define SHARED(type, name)                                     \
    type *const name = simt_place->shared_size == sizeof(type) \
                           ? simt_place->shared                \
                           : simt_allocate_shared(sizeof(type), _Alignof(type))

#define threadIdx (simt_place->thread)
#define blockIdx (simt_place->block)
#define blockDim (simt_place->threads)
#define gridDim (simt_place->blocks)

/* NOLINTBEGIN(bugprone-reserved-identifier) */
#define __syncthreads() simt_barrier(__FILE__, __LINE__)
#define __syncwarp() ((void)simt_warp(SIMT_SYNC, UINT32_MAX, 0, 0, __FILE__, __LINE__))

#define __shfl_sync(mask, value, lane) SIMT_SHUFFLE(SIMT_FROM, mask, value, lane)
#define __shfl_up_sync(mask, value, delta) SIMT_SHUFFLE(SIMT_UP, mask, value, delta)
#define __shfl_down_sync(mask, value, delta) SIMT_SHUFFLE(SIMT_DOWN, mask, value, delta)
#define __shfl_xor_sync(mask, value, bits) SIMT_SHUFFLE(SIMT_XOR, mask, value, bits)
/* NOLINTEND(bugprone-reserved-identifier) */

/* A value that is no 32-bit integer does not compile. */
#define SIMT_TYPE(value) __typeof__(_Generic(+(value), int32_t : 0, uint32_t : 0U))
#define SIMT_SHUFFLE(operation, mask, value, operand) \
    ((SIMT_TYPE(value))simt_warp(operation, mask, value, operand, __FILE__, __LINE__))

/* Kernels on different streams really run at the same time. */

static inline uint32_t atomicAdd(uint32_t *target, uint32_t value)
{
    return __atomic_fetch_add(target, value, __ATOMIC_RELAXED);
}

static inline uint32_t atomicOr(uint32_t *target, uint32_t value)
{
    return __atomic_fetch_or(target, value, __ATOMIC_RELAXED);
}

static inline bool simt_replace(uint32_t *target, uint32_t *old, uint32_t value)
{
    return __atomic_compare_exchange_n(target, old, value, true, __ATOMIC_RELAXED,
                                       __ATOMIC_RELAXED);
}

static inline uint32_t atomicMin(uint32_t *target, uint32_t value)
{
    uint32_t old = __atomic_load_n(target, __ATOMIC_RELAXED);
    while (value < old && !simt_replace(target, &old, value))
        continue;
    return old;
}

static inline uint32_t atomicMax(uint32_t *target, uint32_t value)
{
    uint32_t old = __atomic_load_n(target, __ATOMIC_RELAXED);
    while (value > old && !simt_replace(target, &old, value))
        continue;
    return old;
}
