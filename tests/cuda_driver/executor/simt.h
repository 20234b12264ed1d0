/* What a running kernel asks of the executor. prelude.h gives these their CUDA names. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct simt_place {
    struct {
        unsigned x;
    } thread, block, threads, blocks;
    void *shared;
    size_t shared_size;
};

/* With the default model, each use in a shared library would be a call. */
#define SIMT_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

extern SIMT_LOCAL const struct simt_place *simt_place;

enum simt_operation {
    SIMT_SYNC,
    SIMT_FROM,
    SIMT_UP,
    SIMT_DOWN,
    SIMT_XOR,
};

void *simt_allocate_shared(size_t size, size_t alignment);
void simt_barrier(const char *file, int line);
uint32_t simt_warp(enum simt_operation operation, uint32_t mask, uint32_t value, unsigned operand,
                   const char *file, int line);
