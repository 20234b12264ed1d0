/* Device memory, sharing it, and pinned memory. */
#include "tests/cuda_driver/check/support.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define READ_ONLY CU_MEM_ACCESS_FLAGS_PROT_READ
#define READ_WRITE CU_MEM_ACCESS_FLAGS_PROT_READWRITE

static uint8_t *as_host(CUdeviceptr address)
{
    return (uint8_t *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static CUdeviceptr (*make_memory)(void);

static CUdeviceptr allocated(void)
{
    return new_memory(GRAIN);
}

static CUdeviceptr mapped(void)
{
    return map(new_handle(GRAIN), GRAIN);
}

static void touch_device_memory(int socket)
{
    open_device(0);
    volatile uint8_t *memory = as_host(make_memory());
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGSEGV, SIG_DFL); /* in place of a sanitizer's */
    send_signal(socket);
    (void)*memory;
}

TEST_EACH(device_memory_faults_on_the_host, 2)
{
    make_memory = _i ? mapped : allocated;
    struct child child = start_child(touch_device_memory);
    await_signal(child.socket);
    ck_assert_int_eq(wait_for(child), -SIGSEGV);
}

TEST(fresh_memory_is_garbage)
{
    static uint8_t first[GRAIN], second[GRAIN];
    open_device(0);
    OK(cuMemcpyDtoH(first, allocated(), GRAIN));
    OK(cuMemcpyDtoH(second, mapped(), GRAIN));
    ck_assert(!memchr(first, 0, GRAIN) && !memchr(second, 0, GRAIN));
    ck_assert_mem_ne(first, second, GRAIN);
}

TEST(copies_stay_inside_live_memory)
{
    uint8_t host[101] = {0};
    open_device(0);
    CUdeviceptr address = new_memory(100);
    BREAKS("address", INVALID_VALUE, cuMemcpyHtoD(address, host, 101));
    BREAKS("address", INVALID_VALUE, cuMemcpyDtoH(host, address + 1, 100));
    BREAKS("address", INVALID_VALUE, cuMemsetD8Async(address + 1, 0, SIZE_MAX, NULL));
    BREAKS("address", INVALID_VALUE, cuMemcpyDtoH(as_host(address), address, 1));
    BREAKS("address", INVALID_VALUE, cuMemcpyHtoD((uintptr_t)host, host, 1));
    BREAKS("argument", INVALID_VALUE, cuMemcpyDtoDAsync(address, address + 1, 2, NULL));
    BREAKS("handle", INVALID_VALUE, cuMemFree(address + 1));
    OK(cuMemFree(address));
    BREAKS("address", INVALID_VALUE, cuMemcpyDtoH(host, address, 1));
    BREAKS("handle", INVALID_VALUE, cuMemFree(address));
}

TEST(mappings_keep_to_the_granularity_and_their_reservation)
{
    open_device(0);
    CUmemAllocationProp wanted = properties(0, 0);
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    size_t grain;
    OK(cuMemGetAllocationGranularity(&grain, &wanted, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    ck_assert_uint_eq(grain, GRAIN);
    BREAKS("granularity", INVALID_VALUE, cuMemCreate(&handle, GRAIN / 2, &wanted, 0));
    OK(cuMemCreate(&handle, 2 * GRAIN, &wanted, 0));
    BREAKS("argument", INVALID_VALUE, cuMemAddressReserve(&address, 100, 0, 0, 0));
    OK(cuMemAddressReserve(&address, 3 * GRAIN, 0, 0, 0));
    BREAKS("granularity", INVALID_VALUE, cuMemMap(address + 4096, 2 * GRAIN, 0, handle, 0));
    BREAKS("argument", INVALID_VALUE, cuMemMap(address, GRAIN, GRAIN, handle, 0));
    BREAKS("address", INVALID_VALUE, cuMemMap(address, 3 * GRAIN, 0, handle, 0));
    BREAKS("address", INVALID_VALUE, cuMemMap(address + 2 * GRAIN, 2 * GRAIN, 0, handle, 0));
    OK(cuMemMap(address, 2 * GRAIN, 0, handle, 0));
    BREAKS("address", INVALID_VALUE, cuMemMap(address + GRAIN, 2 * GRAIN, 0, handle, 0));
    BREAKS("address", INVALID_VALUE, grant(address, 3 * GRAIN, 0, READ_WRITE));
    BREAKS("address", INVALID_VALUE, cuMemUnmap(address, GRAIN));
    BREAKS("address", INVALID_VALUE, cuMemAddressFree(address, 3 * GRAIN));
    OK(cuMemUnmap(address, 2 * GRAIN));
    BREAKS("address", INVALID_VALUE, cuMemsetD8Async(address, 0, 1, NULL));
    BREAKS("address", INVALID_VALUE, cuMemAddressFree(address, GRAIN));
    OK(cuMemAddressFree(address, 3 * GRAIN));
}

TEST(access_must_be_granted_to_the_right_gpu)
{
    open_device(0);
    CUdeviceptr address;
    uint8_t byte;
    OK(cuMemAddressReserve(&address, GRAIN, 0, 0, 0));
    OK(cuMemMap(address, GRAIN, 0, new_handle(GRAIN), 0));
    BREAKS("access", INVALID_VALUE, cuMemcpyDtoH(&byte, address, 1));
    OK(grant(address, GRAIN, 0, READ_ONLY));
    OK(cuMemcpyDtoH(&byte, address, 1));
    BREAKS("access", INVALID_VALUE, cuMemcpyHtoD(address, &byte, 1));
    BREAKS("access", INVALID_DEVICE, grant(address, GRAIN, 1, READ_WRITE));
    open_device(1);
    BREAKS("access", INVALID_VALUE, cuMemcpyDtoH(&byte, address, 1));
}

TEST(work_may_span_neighbouring_mappings)
{
    open_device(0);
    CUmemGenericAllocationHandle second = new_handle(GRAIN);
    CUdeviceptr address;
    OK(cuMemAddressReserve(&address, 2 * GRAIN, 0, 0, 0));
    OK(cuMemMap(address, GRAIN, 0, new_handle(GRAIN), 0));
    OK(cuMemMap(address + GRAIN, GRAIN, 0, second, 0));
    OK(grant(address, 2 * GRAIN, 0, READ_WRITE));
    fill(address + GRAIN - 1, 0, 2);
    OK(cuMemUnmap(address, 2 * GRAIN));
    ck_assert_int_eq(peek(map(second, GRAIN)), 0);
}

TEST_EACH(memory_lasts_until_its_handle_mapping_and_descriptor_are_gone, 3)
{
    open_device(0);
    CUmemGenericAllocationHandle handle = new_handle(GRAIN);
    CUdeviceptr address = map(handle, GRAIN);
    int fd;
    OK(cuMemExportToShareableHandle(&fd, handle, POSIX_FD, 0));
    for (int step = _i; step < _i + 3; step++) {
        ck_assert_uint_eq(memory_in_use(), GRAIN);
        if (step % 3 == 0)
            OK(cuMemRelease(handle));
        else if (step % 3 == 1)
            OK(cuMemUnmap(address, GRAIN));
        else
            close(fd);
    }
    ck_assert_uint_eq(memory_in_use(), 0);
    BREAKS("handle", INVALID_VALUE, cuMemRelease(handle));
    BREAKS("handle", INVALID_VALUE, cuMemMap(address, GRAIN, 0, handle, 0));
    BREAKS("handle", INVALID_VALUE, import(&handle, fd));
}

TEST(only_what_was_made_for_it_is_exported)
{
    open_device(0);
    CUmemAllocationProp plain = properties(0, 0);
    CUmemGenericAllocationHandle handle;
    int fd;
    OK(cuMemCreate(&handle, GRAIN, &plain, 0));
    BREAKS("handle", INVALID_VALUE, cuMemExportToShareableHandle(&fd, handle, POSIX_FD, 0));
    OK(cuMemExportToShareableHandle(&fd, new_handle(GRAIN), POSIX_FD, 0));
    ck_assert_ptr_eq(mmap(NULL, GRAIN, PROT_READ, MAP_SHARED, fd, 0), MAP_FAILED);
    BREAKS("handle", INVALID_VALUE, cuMemImportFromShareableHandle(&handle, &fd, POSIX_FD));
    BREAKS("handle", INVALID_VALUE, import(&handle, memfd_create("host", 0)));
    OK(import(&handle, fd));
    OK(import(&handle, fd));
    BREAKS("handle", INVALID_VALUE, cuMemExportToShareableHandle(&fd, handle, POSIX_FD, 0));
}

static void export_and_stay(int socket)
{
    set("CUDA_VISIBLE_DEVICES", "1");
    open_device(0);
    new_memory(1000);
    CUmemGenericAllocationHandle handle = new_handle(GRAIN);
    fill(map(handle, GRAIN), 42, GRAIN);
    int fd;
    OK(cuMemExportToShareableHandle(&fd, handle, POSIX_FD, 0));
    send_signal(socket);
    send_descriptor(socket, fd);
    raise(SIGSTOP);
}

static struct child start_exporter(void)
{
    struct child child = start_child(export_and_stay);
    await_signal(child.socket);
    siginfo_t stopped;
    ck_assert_int_eq(waitid(P_PID, child.pid, &stopped, WSTOPPED), 0);
    return child;
}

TEST(exported_memory_outlives_a_killed_exporter_and_the_rest_comes_back)
{
    struct child child = start_exporter();
    open_device(0);
    ck_assert_uint_eq(memory_in_use(), 0);
    open_device(1);
    ck_assert_uint_eq(memory_in_use(), GRAIN + 1000);
    kill(child.pid, SIGKILL);
    wait_for(child);
    ck_assert_uint_eq(memory_in_use(), GRAIN); /* the descriptor is still on its way */
    CUmemGenericAllocationHandle handle;
    int fd = receive_descriptor(child.socket);
    OK(import(&handle, fd));
    close(fd);
    CUdeviceptr address = map(handle, GRAIN);
    OK(cuMemRelease(handle));
    ck_assert_int_eq(peek(address + GRAIN - 1), 42);
    OK(cuMemUnmap(address, GRAIN));
    ck_assert_uint_eq(memory_in_use(), 0);
}

TEST(an_importer_must_see_the_gpu)
{
    struct child child = start_exporter();
    set("CUDA_VISIBLE_DEVICES", "0");
    open_device(0);
    GIVES(NOT_SUPPORTED,
          import(&(CUmemGenericAllocationHandle){0}, receive_descriptor(child.socket)));
}

TEST(processes_share_the_capacity)
{
    set("STANDIN_MEMORY", "100000");
    start_exporter();
    open_device(1);
    CUmemAllocationProp wanted = properties(1, 0);
    size_t left = 100000 - GRAIN - 1000;
    CUdeviceptr address;
    GIVES(OUT_OF_MEMORY, cuMemCreate(&(CUmemGenericAllocationHandle){0}, GRAIN, &wanted, 0));
    GIVES(OUT_OF_MEMORY, cuMemAlloc(&address, SIZE_MAX));
    GIVES(OUT_OF_MEMORY, cuMemAlloc(&address, left + 1));
    OK(cuMemAlloc(&address, left));
}

TEST(memory_is_counted_without_a_folder)
{
    unsetenv("STANDIN_DIR");
    open_device(0);
    CUdeviceptr memory[3] = {new_memory(1), new_memory(20), new_memory(300)};
    OK(cuMemFree(memory[1]));
    ck_assert_uint_eq(memory_in_use(), 301);
    OK(cuMemFree(memory[0]));
    OK(cuMemFree(memory[2]));
    OK(cuDevicePrimaryCtxRelease(0));
}

TEST_EACH(taking_memory_from_queued_work_is_a_sticky_error, 5)
{
    static uint8_t registered[100];
    open_device(0);
    CUdeviceptr source = mapped(), target = allocated();
    uint8_t *pinned = new_pinned(100, 0);
    OK(cuMemHostRegister(registered, 100, 0));
    sem_t *gate = hold(NULL);
    OK(cuMemcpyDtoDAsync(target, source, 100, NULL));
    OK(cuMemcpyHtoDAsync(target, pinned, 100, NULL));
    OK(cuMemcpyDtoHAsync(registered, target, 100, NULL));
    OK(_i == 0   ? cuMemFree(target)
       : _i == 1 ? cuMemUnmap(source, GRAIN)
       : _i == 2 ? grant(source, GRAIN, 0, CU_MEM_ACCESS_FLAGS_PROT_NONE)
       : _i == 3 ? cuMemFreeHost(pinned)
                 : cuMemHostUnregister(registered));
    REPORTED("violation in-use");
    sem_post(gate);
    GIVES(ILLEGAL_ADDRESS, cuCtxSynchronize());
    OK(cuDevicePrimaryCtxRelease(0)); /* the queue drains without touching the memory */
}

TEST(registrations_are_whole_and_do_not_overlap)
{
    open_device(0);
    uint8_t *memory = mmap(NULL, GRAIN, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CUdeviceptr address = allocated();
    if (madvise(memory, 0, MADV_POPULATE_WRITE) == 0)
        BREAKS("access", INVALID_VALUE, cuMemHostRegister(memory, 8192, 0));
    OK(cuMemHostRegister(memory, 8192, CU_MEMHOSTREGISTER_READ_ONLY));
    BREAKS("address", HOST_MEMORY_ALREADY_REGISTERED, cuMemHostRegister(memory + 4096, 8192, 0));
    BREAKS("address", INVALID_VALUE, cuMemcpyHtoD(address, memory, 8193));
    BREAKS("access", INVALID_VALUE, cuMemcpyDtoH(memory, address, 1));
    BREAKS("handle", HOST_MEMORY_NOT_REGISTERED, cuMemHostUnregister(memory + 1));
    BREAKS("handle", INVALID_VALUE, cuMemFreeHost(memory));
    OK(cuMemHostUnregister(memory));
}

TEST_EACH(only_a_pinned_source_is_read_late, 2)
{
    open_device(0);
    uint8_t pageable[100] = {0}, *source = _i ? new_pinned(100, 0) : pageable;
    CUdeviceptr address = allocated();
    sem_t *gate = hold(NULL);
    OK(cuMemcpyHtoDAsync(address, source, 100, NULL));
    source[99] = 1;
    sem_post(gate);
    OK(cuCtxSynchronize());
    ck_assert_int_eq(peek(address + 99), _i);
    if (_i)
        REPORTED("violation pinned-source cuMemcpyHtoDAsync_v2");
}

TEST(a_queued_download_may_feed_an_upload)
{
    open_device(0);
    uint8_t *pinned = new_pinned(100, 0);
    CUdeviceptr source = allocated(), target = allocated();
    fill(source, 7, 100);
    sem_t *gate = hold(NULL);
    OK(cuMemcpyDtoHAsync(pinned, source, 100, NULL));
    OK(cuMemcpyHtoDAsync(target, pinned, 100, NULL));
    ck_assert_int_eq(pinned[0], 0);
    sem_post(gate);
    OK(cuCtxSynchronize());
    ck_assert_int_eq(peek(target), 7);
}
