/* Page-locked host memory. Nothing is really locked: what counts is that copies use it late. */
#include "tests/cuda_driver/memory.h"
#include "tests/cuda_driver/stream.h"

#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

/* A PINNED or a REGISTRATION. */
struct pinned {
    struct object object;
    bool read_only;
};

static struct pinned *pinned_at(uintptr_t address, size_t size)
{
    struct pinned *pinned = object_at(PINNED, address, size);
    return pinned ? pinned : object_at(REGISTRATION, address, size);
}

CUresult host_classify(const void *memory, size_t size, CUmemAccess_flags access, bool *is_pinned)
{
    uintptr_t address = (uintptr_t)memory;
    const struct pinned *pinned = pinned_at(address, size);
    *is_pinned = pinned;
    if (!memory || is_device_address(address, size))
        return violation(CUDA_ERROR_INVALID_VALUE, "address", "%p is not host memory", memory);
    if (pinned && !object_holds(&pinned->object, address, size))
        return violation(CUDA_ERROR_INVALID_VALUE, "address", "%zu bytes at %p are partly pinned",
                         size, memory);
    if (pinned && pinned->read_only && access != CU_MEM_ACCESS_FLAGS_PROT_READ)
        return violation(CUDA_ERROR_INVALID_VALUE, "access", "%p is registered read-only", memory);
    return CUDA_SUCCESS;
}

static void dispose_pinned(struct object *object)
{
    work_check_unused(to_pointer(object->address), object->size);
    if (object->kind == PINNED)
        munmap(to_pointer(object->address), object->size);
}

static void pin(enum kind kind, void *memory, size_t size, bool read_only)
{
    struct pinned *pinned = object_new(kind, current_gpu(), sizeof *pinned);
    pinned->object.address = (uintptr_t)memory;
    pinned->object.size = size;
    pinned->object.dispose = dispose_pinned;
    pinned->read_only = read_only;
}

static CUresult unpin(enum kind kind, void *memory, CUresult error)
{
    struct object *pinned = object_at(kind, (uintptr_t)memory, 1);
    if (!pinned || pinned->address != (uintptr_t)memory)
        return bad_handle(error, kind, (uintptr_t)memory);
    object_free(pinned);
    return released();
}

CUresult cuMemHostAlloc(void **result, size_t size, unsigned flags)
{
    ENTER(IN_CONTEXT | UNSAFE_IN_CAPTURE);
    unsigned known =
        CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
    REQUIRE(result && size > 0 && !(flags & ~known));
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    madvise(memory, size, MADV_DONTFORK);
    fill_with_garbage(memory, size);
    pin(PINNED, memory, size, false);
    *result = memory;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory)
{
    ENTER(IN_CONTEXT | UNSAFE_IN_CAPTURE | RELEASES);
    return unpin(PINNED, memory, CUDA_ERROR_INVALID_VALUE);
}

/* Kernels before 5.14 cannot tell, and refuse even an empty range. */
static bool can_populate(void *memory, size_t size, int advice)
{
    size_t lead = (uintptr_t)memory % getpagesize();
    char *page = (char *)memory - lead;
    return madvise(page, 0, advice) < 0 || madvise(page, lead + size, advice) == 0;
}

CUresult cuMemHostRegister_v2(void *memory, size_t size, unsigned flags)
{
    ENTER(IN_CONTEXT | UNSAFE_IN_CAPTURE);
    unsigned known =
        CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_READ_ONLY;
    REQUIRE(memory && size > 0 && !(flags & ~known));
    if (pinned_at((uintptr_t)memory, size))
        return violation(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "address",
                         "%zu bytes at %p overlap pinned memory", size, memory);
    bool read_only = flags & CU_MEMHOSTREGISTER_READ_ONLY;
    if (!can_populate(memory, size, read_only ? MADV_POPULATE_READ : MADV_POPULATE_WRITE))
        return violation(CUDA_ERROR_INVALID_VALUE, "access", "%zu bytes at %p are not %s", size,
                         memory, read_only ? "readable" : "writable");
    pin(REGISTRATION, memory, size, read_only);
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *memory)
{
    ENTER(IN_CONTEXT | UNSAFE_IN_CAPTURE | RELEASES);
    return unpin(REGISTRATION, memory, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}
