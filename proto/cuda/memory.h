/* GPU memory, private or shared between processes. Shared memory travels as a descriptor and lasts
 * while any process has it, so it outlives its exporter. The context must be current. */
#pragma once

#include "proto/cuda/context.h"

struct gpu_memory {
    CUdeviceptr address; /* 0 when there is none */
    size_t size;
    bool shared;
};

int gpu_memory_allocate(struct gpu_memory *memory, size_t size, struct error *err);

/* Returns the descriptor. The size is rounded up to what the GPU maps. */
int gpu_memory_export(struct gpu_memory *memory, CUdevice device, size_t size, struct error *err);

/* `size` is the exporter's rounded one. The descriptor stays the caller's. */
int gpu_memory_import(struct gpu_memory *memory, CUdevice device, int fd, size_t size,
                      struct error *err);

/* No queued work may still use it: freeing does not wait. */
void gpu_memory_free(struct gpu_memory *memory);
