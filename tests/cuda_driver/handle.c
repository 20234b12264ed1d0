/* Physical memory: creating it, and passing it between processes.
 *
 * An exported descriptor is a socket whose one unread message carries the memfd and the claim.
 * Importers only peek at it. So, like the real one, it cannot be mapped, can be imported any number
 * of times, and keeps the memory in use while it is open or on its way anywhere. */
#include "tests/cuda_driver/ledger.h"
#include "tests/cuda_driver/memory.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define PARCEL_MAGIC 0x6e69646e617473ULL

struct parcel {
    uint64_t magic, gpu, size;
};

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(2 * sizeof(int))];
};

/* Descriptors that were exported or imported, which the program must close. */
static struct descriptor {
    struct descriptor *next;
    int fd;
    ino_t inode;
    const char *function;
} * descriptors;

/* No byte is zero, and no two allocations are alike. */
void fill_with_garbage(void *memory, size_t size)
{
    static uint64_t fills;
    uint64_t pattern[509], state = scramble(driver.settings.seed) + (++fills << 32);
    for (size_t i = 0; i < sizeof pattern / sizeof *pattern; i++)
        pattern[i] = scramble(state + i) | 0x0101010101010101;
    for (size_t done = 0; done < size; done += sizeof pattern)
        memcpy((char *)memory + done, pattern,
               size - done < sizeof pattern ? size - done : sizeof pattern);
}

static bool fill_file(int fd, size_t size)
{
    if (ftruncate(fd, (off_t)size) < 0)
        return false;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
    if (memory == MAP_FAILED)
        return false;
    fill_with_garbage(memory, size);
    munmap(memory, size);
    return true;
}

CUresult physical_create(int gpu, size_t size, struct physical *physical)
{
    *physical = (struct physical){.gpu = gpu, .size = size};
    TRY(ledger_claim(gpu, size, &physical->claim));
    physical->bytes = memfd_create("standin-gpu-memory", MFD_CLOEXEC);
    if (physical->bytes >= 0 && fill_file(physical->bytes, size))
        return CUDA_SUCCESS;
    physical_close(physical);
    return CUDA_ERROR_OPERATING_SYSTEM;
}

void physical_close(const struct physical *physical)
{
    if (physical->bytes >= 0)
        close(physical->bytes);
    close(physical->claim);
}

void handles_close_in_child(void)
{
    for (struct handle *handle = NULL; (handle = object_next(handle, HANDLE));)
        physical_close(&handle->physical);
}

static void dispose_handle(struct object *object)
{
    physical_close(&((struct handle *)object)->physical);
}

static CUmemGenericAllocationHandle new_handle(const struct physical *physical, bool exportable)
{
    struct handle *handle = object_new(HANDLE, physical->gpu, sizeof *handle);
    handle->object.size = physical->size;
    handle->object.dispose = dispose_handle;
    handle->physical = *physical;
    handle->exportable = exportable;
    return handle->object.id;
}

CUresult check_granularity(const char *what, uint64_t value)
{
    if (value % driver.settings.granularity == 0)
        return CUDA_SUCCESS;
    return violation(CUDA_ERROR_INVALID_VALUE, "granularity", "%s %llu is no multiple of %llu",
                     what, (unsigned long long)value,
                     (unsigned long long)driver.settings.granularity);
}

static CUresult check_properties(const CUmemAllocationProp *properties, int *gpu)
{
    REQUIRE(properties && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED);
    REQUIRE(properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE);
    REQUIRE(!properties->win32HandleMetaData);
    TRY(device_to_gpu(properties->location.id, gpu));
    unsigned types = properties->requestedHandleTypes;
    unsigned supported =
        has_gpu(driver.settings.no_export, *gpu) ? 0 : CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    if (has_gpu(driver.settings.no_vmm, *gpu) || (types & ~supported))
        return CUDA_ERROR_NOT_SUPPORTED;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option)
{
    ENTER(INITIALISED);
    REQUIRE(granularity && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    int gpu = 0;
    TRY(check_properties(properties, &gpu));
    *granularity = driver.settings.granularity;
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    ENTER(HEALTHY);
    REQUIRE(handle && properties && size > 0 && flags == 0);
    int gpu = 0;
    TRY(check_properties(properties, &gpu));
    TRY(check_granularity("size", size));
    struct physical physical;
    TRY(physical_create(gpu, size, &physical));
    *handle = new_handle(&physical, properties->requestedHandleTypes != 0);
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle id)
{
    ENTER(HEALTHY | RELEASES);
    struct object *handle = object_by_id(HANDLE, id);
    if (!handle)
        return bad_handle(CUDA_ERROR_INVALID_VALUE, HANDLE, id);
    object_free(handle);
    return released();
}

/* 0 unless `fd` is an open socket. */
static ino_t socket_inode(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

static void watch_descriptor(int fd)
{
    struct descriptor *entry = descriptors;
    while (entry && entry->fd != fd)
        entry = entry->next;
    if (!entry) {
        entry = must_allocate(sizeof *entry);
        *entry = (struct descriptor){.next = descriptors, .fd = fd};
        descriptors = entry;
    }
    entry->inode = socket_inode(fd);
    entry->function = call_name();
}

void exports_report_leaks(void)
{
    for (const struct descriptor *entry = descriptors; entry; entry = entry->next)
        if (socket_inode(entry->fd) == entry->inode)
            report("leak", "descriptor", entry->function, "%d is open at exit", entry->fd);
}

static struct msghdr parcel_message(struct iovec *data, union rights *rights)
{
    return (struct msghdr){
        .msg_iov = data, .msg_iovlen = 1, .msg_control = rights, .msg_controllen = sizeof *rights};
}

static int pack(const struct physical *physical)
{
    int ends[2], fds[2] = {physical->bytes, physical->claim};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    struct parcel parcel = {PARCEL_MAGIC, physical->gpu, physical->size};
    struct iovec data = {&parcel, sizeof parcel};
    union rights rights = {
        {.cmsg_len = CMSG_LEN(sizeof fds), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(rights.space + CMSG_LEN(0), fds, sizeof fds);
    struct msghdr message = parcel_message(&data, &rights);
    bool sent = sendmsg(ends[1], &message, 0) == sizeof parcel;
    close(ends[1]);
    if (sent)
        return ends[0];
    close(ends[0]);
    return -1;
}

static CUresult unpack(int fd, struct physical *physical)
{
    struct parcel parcel = {0};
    if (recv(fd, &parcel, sizeof parcel, MSG_PEEK | MSG_DONTWAIT) != sizeof parcel ||
        parcel.magic != PARCEL_MAGIC || parcel.gpu >= MAX_GPUS)
        return violation(CUDA_ERROR_INVALID_VALUE, "handle", "descriptor %d is no export", fd);
    CUdevice device;
    if (!gpu_to_device((int)parcel.gpu, &device) ||
        has_gpu(driver.settings.no_vmm | driver.settings.no_export, (int)parcel.gpu))
        return CUDA_ERROR_NOT_SUPPORTED;

    struct iovec data = {&parcel, sizeof parcel};
    union rights rights = {0};
    struct msghdr message = parcel_message(&data, &rights);
    if (recvmsg(fd, &message, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    int fds[2];
    memcpy(fds, rights.space + CMSG_LEN(0), sizeof fds);
    if (rights.header.cmsg_len != CMSG_LEN(sizeof fds)) { /* out of descriptors */
        if (rights.header.cmsg_len == CMSG_LEN(sizeof *fds))
            close(fds[0]);
        return CUDA_ERROR_OPERATING_SYSTEM;
    }
    *physical = (struct physical){(int)parcel.gpu, parcel.size, fds[0], fds[1]};
    return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *result, CUmemGenericAllocationHandle id,
                                      CUmemAllocationHandleType type, unsigned long long flags)
{
    ENTER(HEALTHY);
    REQUIRE(result && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0);
    struct handle *handle = object_by_id(HANDLE, id);
    if (!handle)
        return bad_handle(CUDA_ERROR_INVALID_VALUE, HANDLE, id);
    if (!handle->exportable)
        return violation(CUDA_ERROR_INVALID_VALUE, "handle", "not created here for export");
    int fd = pack(&handle->physical);
    if (fd < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    watch_descriptor(fd);
    memcpy(result, &fd, sizeof fd);
    return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *descriptor,
                                        CUmemAllocationHandleType type)
{
    ENTER(HEALTHY);
    REQUIRE(handle && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    if ((uintptr_t)descriptor > INT32_MAX)
        return violation(CUDA_ERROR_INVALID_VALUE, "handle", "pass the descriptor by value");
    int fd = (int)(uintptr_t)descriptor;
    struct physical physical = {0};
    TRY(unpack(fd, &physical));
    watch_descriptor(fd);
    *handle = new_handle(&physical, false);
    return CUDA_SUCCESS;
}
