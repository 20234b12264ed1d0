/* Device addresses: reservations, what is mapped into them, and cuMemAlloc, which is both. */
#include "tests/cuda_driver/executor/sanitizer.h"
#include "tests/cuda_driver/ledger.h"
#include "tests/cuda_driver/memory.h"
#include "tests/cuda_driver/stream.h"

#include <sys/mman.h>
#include <unistd.h>

/* Nothing lies this near to a shadow. With ASan, that is as far as a 32-bit offset reaches. */
#define MARGIN ((size_t)(WITH_ASAN ? 1ULL << 32 : 1 << 16))

/* A RESERVATION, a MAPPING or an ALLOCATION. */
struct range {
    struct object object;
    char *shadow;
    void *block; /* the addresses and their shadow, unless they are a reservation's */
    size_t block_size;
    void *hold;               /* on the memory that is mapped, if any */
    CUmemAccess_flags access; /* for the GPU that has the memory; no other has any */
};

static void *map_nothing(void *address, size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
    return mmap(address, size, PROT_NONE, flags, -1, 0);
}

static size_t round_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit * unit;
}

/* The rest of an allocation's last page. */
static size_t slack(const struct range *range)
{
    return round_up(range->object.size, getpagesize()) - range->object.size;
}

static void dispose_range(struct object *object)
{
    struct range *range = (struct range *)object;
    if (range->hold)
        work_check_unused(range->shadow, object->size);
    ASAN_UNPOISON_MEMORY_REGION(range->shadow + object->size, slack(range));
    if (range->block)
        munmap(range->block, range->block_size);
    else
        map_nothing(range->shadow, object->size);
    ledger_drop(range->hold);
}

static struct range *new_range(enum kind kind, int gpu, uintptr_t address, size_t size,
                               char *shadow)
{
    struct range *range = object_new(kind, gpu, sizeof *range);
    range->object.address = address;
    range->object.size = size;
    range->object.dispose = dispose_range;
    range->shadow = shadow;
    return range;
}

static struct range *reserve(enum kind kind, int gpu, size_t size, size_t alignment)
{
    if (size > 1ULL << 44 || alignment > 1ULL << 44)
        return NULL;
    size_t half = round_up(size, getpagesize()), block_size = 2 * (MARGIN + half) + alignment;
    char *block = map_nothing(NULL, block_size);
    if (block == MAP_FAILED)
        return NULL;
    uintptr_t address = round_up((uintptr_t)block + 2 * MARGIN + half, alignment);
    struct range *range = new_range(kind, gpu, address, size, block + MARGIN);
    range->block = block;
    range->block_size = block_size;
    return range;
}

/* Frees the range if it fails. */
static CUresult attach(struct range *range, const struct physical *physical)
{
    size_t size = range->object.size;
    if (mmap(range->shadow, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, physical->bytes,
             0) != MAP_FAILED) {
        madvise(range->shadow, size, MADV_DONTFORK);
        ASAN_POISON_MEMORY_REGION(range->shadow + size, slack(range));
        range->hold = ledger_hold(physical->claim);
    }
    if (range->hold)
        return CUDA_SUCCESS;
    object_free(&range->object);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult bad_range(CUdeviceptr address, size_t size, const char *problem)
{
    return violation(CUDA_ERROR_INVALID_VALUE, "address", "%zu bytes at %#llx %s", size, address,
                     problem);
}

bool is_device_address(uintptr_t address, size_t size)
{
    return object_at(RESERVATION, address, size) || object_at(ALLOCATION, address, size);
}

CUdeviceptr device_extent(CUdeviceptr address, size_t *size)
{
    const struct object *object = object_at(ALLOCATION, address, 1);
    if (!object)
        object = object_at(MAPPING, address, 1);
    *size = object ? object->size : 1;
    return object ? object->address : address;
}

static uintptr_t range_end(const struct range *range)
{
    return range->object.address + range->object.size;
}

CUresult device_resolve(CUdeviceptr address, size_t size, int gpu, CUmemAccess_flags access,
                        void **bytes)
{
    struct range *whole = object_at(ALLOCATION, address, 1);
    enum kind parts = whole ? ALLOCATION : MAPPING;
    if (!whole)
        whole = object_at(RESERVATION, address, 1);
    if (!whole || !object_holds(&whole->object, address, size))
        return bad_range(address, size, "are not inside one allocation or reservation");
    for (uintptr_t at = address; at < address + size;) {
        const struct range *part = object_at(parts, at, 1);
        if (!part)
            return bad_range(address, size, "are not all mapped");
        if (part->object.gpu != gpu || (part->access & access) != access)
            return violation(CUDA_ERROR_INVALID_VALUE, "access", "GPU %d may not %s %#llx", gpu,
                             access == CU_MEM_ACCESS_FLAGS_PROT_READ ? "read" : "write", address);
        at = range_end(part);
    }
    *bytes = whole->shadow + (address - whole->object.address);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total)
{
    ENTER(IN_CONTEXT);
    REQUIRE(available && total);
    uint64_t used;
    TRY(ledger_in_use(current_gpu(), &used));
    *total = driver.settings.capacity;
    *available = used < *total ? *total - used : 0;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size)
{
    ENTER(IN_CONTEXT | UNSAFE_IN_CAPTURE);
    REQUIRE(address && size > 0);
    struct physical physical;
    TRY(physical_create(current_gpu(), size, &physical));
    struct range *range = reserve(ALLOCATION, current_gpu(), size, getpagesize());
    CUresult result = range ? attach(range, &physical) : CUDA_ERROR_OUT_OF_MEMORY;
    physical_close(&physical);
    TRY(result);
    range->access = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    *address = range->object.address;
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    ENTER(IN_CONTEXT | UNSAFE_IN_CAPTURE | RELEASES);
    struct object *allocation = object_at(ALLOCATION, address, 1);
    if (!allocation || allocation->address != address)
        return bad_handle(CUDA_ERROR_INVALID_VALUE, ALLOCATION, address);
    object_free(allocation);
    return released();
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    ENTER(HEALTHY);
    REQUIRE(address && size > 0 && flags == 0 && (alignment & (alignment - 1)) == 0);
    REQUIRE(size % getpagesize() == 0 && hint % getpagesize() == 0);
    if (alignment < driver.settings.granularity)
        alignment = driver.settings.granularity;
    struct range *range = reserve(RESERVATION, NO_GPU, size, alignment);
    if (!range)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = range->object.address;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size)
{
    ENTER(HEALTHY | RELEASES);
    struct object *reservation = object_at(RESERVATION, address, 1);
    if (!reservation || reservation->address != address || reservation->size != size)
        return bad_range(address, size, "are not a reservation");
    if (object_at(MAPPING, address, size))
        return bad_range(address, size, "are still mapped");
    object_free(reservation);
    return released();
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle id,
                  unsigned long long flags)
{
    ENTER(HEALTHY);
    REQUIRE(size > 0 && offset == 0 && flags == 0);
    struct handle *handle = object_by_id(HANDLE, id);
    if (!handle)
        return bad_handle(CUDA_ERROR_INVALID_VALUE, HANDLE, id);
    TRY(check_granularity("address", address));
    TRY(check_granularity("size", size));
    if (size != handle->physical.size)
        return bad_range(address, size, "are not the size of the allocation");
    struct range *reservation = object_at(RESERVATION, address, 1);
    if (!reservation || !object_holds(&reservation->object, address, size))
        return bad_range(address, size, "are not reserved");
    if (object_at(MAPPING, address, size))
        return bad_range(address, size, "are already mapped");
    char *shadow = reservation->shadow + (address - reservation->object.address);
    return attach(new_range(MAPPING, handle->physical.gpu, address, size, shadow),
                  &handle->physical);
}

static CUresult check_whole_mappings(CUdeviceptr address, size_t size)
{
    REQUIRE(size > 0);
    for (size_t done = 0; done < size;) {
        const struct object *mapping = object_at(MAPPING, address + done, 1);
        if (!mapping || mapping->address != address + done || mapping->size > size - done)
            return bad_range(address, size, "are not whole mappings");
        done += mapping->size;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size)
{
    ENTER(HEALTHY | UNSAFE_IN_CAPTURE | RELEASES);
    TRY(check_whole_mappings(address, size));
    for (struct object *mapping; (mapping = object_at(MAPPING, address, size));)
        object_free(mapping);
    return released();
}

static CUresult set_access(struct range *mapping, const CUmemAccessDesc *wanted)
{
    CUmemAccess_flags access = wanted->flags;
    REQUIRE(wanted->location.type == CU_MEM_LOCATION_TYPE_DEVICE);
    REQUIRE(access <= CU_MEM_ACCESS_FLAGS_PROT_READ ||
            access == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    int gpu;
    TRY(device_to_gpu(wanted->location.id, &gpu));
    if (gpu != mapping->object.gpu)
        return violation(CUDA_ERROR_INVALID_DEVICE, "access", "device %d is GPU %d, not GPU %d",
                         wanted->location.id, gpu, mapping->object.gpu);
    if (mapping->access & ~access)
        work_check_unused(mapping->shadow, mapping->object.size);
    mapping->access = access;
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *wanted,
                        size_t count)
{
    ENTER(HEALTHY | UNSAFE_IN_CAPTURE);
    REQUIRE(wanted && count > 0);
    TRY(check_whole_mappings(address, size));
    for (uintptr_t at = address; at < address + size;) {
        struct range *mapping = object_at(MAPPING, at, 1);
        for (size_t i = 0; i < count; i++)
            TRY(set_access(mapping, &wanted[i]));
        at = range_end(mapping);
    }
    return CUDA_SUCCESS;
}
