/* Runs a CUDA kernel's source on the calling thread, with blocks and threads in shuffled order. It
 * needs neither the stand-in driver nor cuda.h. Several threads may use it at once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/cuda/kernels.h"

struct kernel_code {
    const char *name; /* without stoker_ */
    unsigned threads;
    void (*function)(uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count);
};

struct kernel_launch {
    const struct kernel_code *kernel;
    unsigned blocks, threads;
    uint8_t *memory, *slot;
    uint32_t tasks, count;
    uint64_t seed;            /* decides the order and the garbage */
    const char *skip_barrier; /* optional, such as "render.cu:57" */
};

struct findings {
    const char *rule; /* the broken one, which ended the launch, or NULL */
    char detail[256];
    uint64_t skipped; /* how often a thread passed `skip_barrier` */
};

/* In the order of enum gpu_kernel, and then one without a name. */
extern const struct kernel_code kernel_codes[];

/* False if it broke a rule. Fills in `findings` either way. */
bool execute_launch(const struct kernel_launch *launch, struct findings *findings);

/* The same for one of Stoker's kernels. Each call has a new order, and reads STANDIN_SEED and
 * STANDIN_SKIP_BARRIER afresh. */
bool execute_kernel(enum gpu_kernel kernel, unsigned blocks, uint8_t *memory, uint8_t *slot,
                    uint32_t tasks, uint32_t count, struct findings *findings);

bool is_barrier_name(const char *text);
