/* The kernels are written in what C and CUDA C++ have in common, so that the tests can run the same
 * source on a CPU. There, whoever includes this has defined these macros and CUDA's built-ins. */
#pragma once

#include <stdint.h>

#include "kernels/cuda/kernels.h"

#ifdef __CUDACC__

/* Begins a kernel, of which so many blocks must fit on a multiprocessor. */
#define KERNEL(name, blocks) \
    extern "C" __global__ void __launch_bounds__(THREADS_##name, blocks) stoker_##name

/* Declares a pointer to the block's shared memory. Once, at the top of a kernel. */
#define SHARED(type, name)         \
    __shared__ type name##_memory; \
    type *const name = &name##_memory

#endif
