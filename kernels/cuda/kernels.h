/* The GPU's kernels. Each is called stoker_NAME, runs on a one-dimensional grid, and takes
 *
 *     (uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count)
 *
 * where `tasks` is the place in `memory` of `count` struct gpu_task. `slot` is the batch. */
#pragma once

/* With the threads of a block, in the order in which a sample meets them. */
#define GPU_KERNELS(X) \
    X(weigh, 128)      \
    X(decode, 128)     \
    X(convert, 256)    \
    X(render, 256)     \
    X(adjust, 512)     \
    X(finish, 256)

#define GPU_KERNEL_NUMBER(name, threads) KERNEL_##name,
#define GPU_KERNEL_THREADS(name, threads) THREADS_##name = (threads),

enum gpu_kernel {
    GPU_KERNELS(GPU_KERNEL_NUMBER) KERNEL_COUNT
};

enum {
    GPU_KERNELS(GPU_KERNEL_THREADS)
};
