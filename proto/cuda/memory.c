#include "proto/cuda/memory.h"

#include <fcntl.h>

#define DESCRIPTOR CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

static int check_allocation(CUresult result, const char *function, size_t size, struct error *err)
{
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return error_set(err, ERROR_MEMORY,
                         "the GPU is out of memory: %.1f MiB (%zu bytes) were wanted for a batch",
                         in_mib(size), size);
    return cuda_check(result, function, err);
}

int gpu_memory_allocate(struct gpu_memory *memory, size_t size, struct error *err)
{
    CUdeviceptr address = 0;
    if (check_allocation(cuda.cuMemAlloc_v2(&address, size), "cuMemAlloc_v2", size, err) < 0)
        return -1;
    *memory = (struct gpu_memory){address, size, false};
    return 0;
}

static int map(struct gpu_memory *memory, CUdevice device, CUmemGenericAllocationHandle handle,
               size_t size, struct error *err)
{
    CUdeviceptr address = 0;
    if (CUDA(err, cuMemAddressReserve, &address, size, 0, 0, 0) < 0)
        return -1;
    if (CUDA(err, cuMemMap, address, size, 0, handle, 0) < 0) {
        CUDA_UNDO(cuMemAddressFree, address, size);
        return -1;
    }
    *memory = (struct gpu_memory){address, size, true};
    const CUmemAccessDesc access = {.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
                                    .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (CUDA(err, cuMemSetAccess, address, size, &access, 1) == 0)
        return 0;
    gpu_memory_free(memory);
    return -1;
}

int gpu_memory_export(struct gpu_memory *memory, CUdevice device, size_t size, struct error *err)
{
    const CUmemAllocationProp kind = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = DESCRIPTOR,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
    };
    size_t granularity = 1;
    if (CUDA(err, cuMemGetAllocationGranularity, &granularity, &kind,
             CU_MEM_ALLOC_GRANULARITY_MINIMUM) < 0)
        return -1;
    size = round_up(size, granularity);
    CUmemGenericAllocationHandle handle = 0;
    if (check_allocation(cuda.cuMemCreate(&handle, size, &kind, 0), "cuMemCreate", size, err) < 0)
        return -1;

    AUTO_CLOSE int fd = -1;
    int result = CUDA(err, cuMemExportToShareableHandle, &fd, handle, DESCRIPTOR, 0)
                     ?: map(memory, device, handle, size, err);
    CUDA_UNDO(cuMemRelease, handle); /* the mapping keeps the memory */
    if (result < 0)
        return -1;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    return take_fd(&fd);
}

int gpu_memory_import(struct gpu_memory *memory, CUdevice device, int fd, size_t size,
                      struct error *err)
{
    CUmemGenericAllocationHandle handle = 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes the descriptor as a pointer
    if (CUDA(err, cuMemImportFromShareableHandle, &handle, (void *)(uintptr_t)fd, DESCRIPTOR) < 0)
        return -1;
    int result = map(memory, device, handle, size, err);
    CUDA_UNDO(cuMemRelease, handle);
    return result;
}

void gpu_memory_free(struct gpu_memory *memory)
{
    if (memory->shared) {
        CUDA_UNDO(cuMemUnmap, memory->address, memory->size);
        CUDA_UNDO(cuMemAddressFree, memory->address, memory->size);
    } else if (memory->address) {
        CUDA_UNDO(cuMemFree_v2, memory->address);
    }
    *memory = (struct gpu_memory){0};
}
