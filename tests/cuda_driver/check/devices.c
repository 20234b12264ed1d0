/* Initialisation, posing, contexts, leaks and injected faults. */
#include "tests/cuda_driver/check/support.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static int attribute(CUdevice_attribute which, CUdevice device)
{
    int value;
    OK(cuDeviceGetAttribute(&value, which, device));
    return value;
}

TEST(only_versions_and_error_names_come_before_init)
{
    int number;
    const char *text;
    OK(cuDriverGetVersion(&number));
    ck_assert_int_eq(number, 13000);
    OK(cuGetErrorName(CUDA_ERROR_OUT_OF_MEMORY, &text));
    ck_assert_str_eq(text, "CUDA_ERROR_OUT_OF_MEMORY");
    GIVES(INVALID_VALUE, cuGetErrorString(998, &text));
    ck_assert_ptr_null(text);
    BREAKS("init", NOT_INITIALIZED, cuDeviceGetCount(&number));
    BREAKS("argument", INVALID_VALUE, cuInit(1));
}

static const struct {
    const char *list, *gpus;
    CUresult result;
} visibility[] = {
    {NULL, "012", CUDA_SUCCESS},
    {"2,0", "20", CUDA_SUCCESS},
    {"GPU-5700d1f1-9a3c-4e82-b615-c708e92b64ad,GPU-5700d1f0,2", "102", CUDA_SUCCESS},
    {"1,7,0", "1", CUDA_SUCCESS},
    {"GPU-5700", "", CUDA_ERROR_NO_DEVICE},
    {"", "", CUDA_ERROR_NO_DEVICE},
    {"-1", "", CUDA_ERROR_NO_DEVICE},
    {"1,1", "", CUDA_ERROR_INVALID_DEVICE},
};

TEST_EACH(visible_devices_choose_and_order_gpus, sizeof visibility / sizeof *visibility)
{
    set("STANDIN_GPUS", "3");
    if (visibility[_i].list)
        set("CUDA_VISIBLE_DEVICES", visibility[_i].list);
    ck_assert_int_eq(cuInit(0), visibility[_i].result);
    if (visibility[_i].result)
        return;
    int count;
    CUdevice device;
    OK(cuDeviceGetCount(&count));
    ck_assert_int_eq(count, strlen(visibility[_i].gpus));
    for (int i = 0; i < count; i++) {
        CUuuid uuid;
        char name[32];
        OK(cuDeviceGet(&device, i));
        OK(cuDeviceGetUuid(&uuid, device));
        OK(cuDeviceGetName(name, sizeof name, device));
        ck_assert_int_eq((uint8_t)uuid.bytes[3], 0xf0 + visibility[_i].gpus[i] - '0');
        ck_assert_int_eq(name[strlen(name) - 1], visibility[_i].gpus[i]);
    }
    GIVES(INVALID_DEVICE, cuDeviceGet(&device, count));
    BREAKS("device", INVALID_DEVICE, cuDeviceTotalMem(&(size_t){0}, count));
}

TEST(poses_as_no_gpu)
{
    set("STANDIN_GPUS", "0");
    GIVES(NO_DEVICE, cuInit(0));
}

TEST(poses_as_gpus_that_cannot_share)
{
    set("STANDIN_NO_VMM", "0");
    set("STANDIN_NO_EXPORT", "1");
    set("STANDIN_CAPABILITY", "61");
    OK(cuInit(0));
    ck_assert_int_eq(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0), 6);
    ck_assert_int_eq(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0), 1);
    for (CUdevice device = 0; device < 2; device++) {
        CUmemGenericAllocationHandle handle;
        CUmemAllocationProp plain = properties(device, 0), shared = properties(device, POSIX_FD);
        ck_assert_int_eq(attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, device),
                         device);
        ck_assert(
            !attribute(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, device));
        GIVES(NOT_SUPPORTED, cuMemCreate(&handle, GRAIN, &shared, 0));
        ck_assert_int_eq(cuMemCreate(&handle, GRAIN, &plain, 0),
                         device ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED);
    }
    BREAKS("unmodelled", INVALID_VALUE,
           cuDeviceGetAttribute(&(int){0}, CU_DEVICE_ATTRIBUTE_MAX_PITCH, 0));
}

TEST(the_old_driver_lacks_the_context_fence)
{
    void *old = dlopen(OLD_DRIVER, RTLD_NOW);
    ck_assert_msg(old, "%s", dlerror());
    ck_assert_ptr_null(dlsym(old, "cuCtxRecordEvent"));
    ck_assert_ptr_null(dlsym(old, "cuMemAlloc"));
    ck_assert_ptr_nonnull(dlsym(old, "cuDeviceGetUuid"));
    CUresult (*get_version)(int *) = dlsym(old, "cuDriverGetVersion");
    int version;
    OK(get_version(&version));
    ck_assert_int_eq(version, 12020);
}

static void occupy_gpu(int socket)
{
    open_device(0);
    send_signal(socket);
    pause();
}

TEST(an_exclusive_gpu_has_one_process_until_it_dies)
{
    set("STANDIN_EXCLUSIVE", "0");
    set("STANDIN_PROHIBITED", "1");
    struct child child = start_child(occupy_gpu);
    await_signal(child.socket);
    CUcontext context;
    OK(cuInit(0));
    ck_assert_int_eq(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, 0),
                     CU_COMPUTEMODE_EXCLUSIVE_PROCESS);
    ck_assert_int_eq(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, 1), CU_COMPUTEMODE_PROHIBITED);
    GIVES(DEVICE_UNAVAILABLE, cuDevicePrimaryCtxRetain(&context, 0));
    GIVES(UNKNOWN, cuDevicePrimaryCtxRetain(&context, 1));
    kill(child.pid, SIGKILL);
    wait_for(child);
    for (int i = 0; i < 2; i++) {
        OK(cuDevicePrimaryCtxRetain(&context, 0));
        OK(cuDevicePrimaryCtxRelease(0));
    }
}

static void *allocate_without_context(void *unused)
{
    BREAKS("context", INVALID_CONTEXT, cuMemAlloc(&(CUdeviceptr){0}, 1));
    return unused;
}

TEST(each_thread_has_a_stack_of_contexts)
{
    CUcontext first = open_device(0), second, found;
    on_another_thread(allocate_without_context, NULL);
    OK(cuDevicePrimaryCtxRetain(&second, 1));
    OK(cuCtxPushCurrent(second));
    OK(cuCtxPopCurrent(&found));
    ck_assert_ptr_eq(found, second);
    OK(cuCtxGetCurrent(&found));
    ck_assert_ptr_eq(found, first);
    OK(cuCtxSetCurrent(NULL));
    allocate_without_context(NULL);
    BREAKS("context", INVALID_CONTEXT, cuCtxPopCurrent(&found));
    BREAKS("context", INVALID_CONTEXT, cuCtxPushCurrent(NULL));
}

TEST(the_last_release_destroys_the_context_and_reports_leaks)
{
    open_device(0);
    open_device(0);
    CUstream stream = new_stream(0);
    new_event();
    new_memory(100);
    new_pinned(100, 0);
    CUmemGenericAllocationHandle handle = new_handle(GRAIN);
    OK(cuDevicePrimaryCtxRelease(0));
    OK(cuStreamQuery(stream));
    OK(cuDevicePrimaryCtxRelease(0));
    REPORTED("leak handle cuMemCreate 65536 bytes");
    REPORTED("leak pinned cuMemHostAlloc 100 bytes");
    REPORTED("leak allocation cuMemAlloc_v2 100 bytes");
    REPORTED("leak event");
    REPORTED("leak stream");
    int active;
    OK(cuDevicePrimaryCtxGetState(0, &(unsigned){0}, &active));
    ck_assert(!active);
    BREAKS("context", CONTEXT_IS_DESTROYED, cuCtxSynchronize());
    BREAKS("context", INVALID_CONTEXT, cuDevicePrimaryCtxRelease(0));
    open_device(0);
    BREAKS("handle", INVALID_HANDLE, cuStreamQuery(stream));
    ck_assert_uint_eq(memory_in_use(), GRAIN);
    OK(cuMemRelease(handle));
}

/* It tidies up if the test sends 1. */
static void use_and_exit(int socket)
{
    open_device(0);
    CUmemGenericAllocationHandle handle = new_handle(GRAIN);
    CUdeviceptr address = map(handle, GRAIN);
    int fd;
    OK(cuMemExportToShareableHandle(&fd, handle, POSIX_FD, 0));
    fill(address, 1, GRAIN);
    char tidy;
    if (read(socket, &tidy, 1) != 1 || !tidy)
        return;
    close(fd);
    OK(cuMemUnmap(address, GRAIN));
    OK(cuMemAddressFree(address, GRAIN));
    OK(cuMemRelease(handle));
    OK(cuDevicePrimaryCtxRelease(0));
}

TEST_EACH(leaks_are_reported_at_exit, 2)
{
    struct child child = start_child(use_and_exit);
    ck_assert_int_eq(write(child.socket, &(char){(char)_i}, 1), 1);
    ck_assert_int_eq(wait_for(child), 0);
    const char *lines[] = {"leak handle",     "leak mapping", "leak reservation",
                           "leak descriptor", "leak context", "leak"};
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++)
        ck_assert_msg(report_has(child.pid, lines[i]) == !_i, "%s", lines[i]);
}

static void use_inherited_driver(int socket)
{
    BREAKS("fork", NOT_INITIALIZED, cuCtxSynchronize());
    BREAKS("fork", NOT_INITIALIZED, cuInit(0));
    send_signal(socket);
    await_signal(socket);
}

TEST(a_forked_child_cannot_use_the_driver_and_holds_nothing)
{
    open_device(0);
    CUmemGenericAllocationHandle handle = new_handle(GRAIN);
    CUdeviceptr address = new_memory(100);
    struct child child = start_child(use_inherited_driver);
    await_signal(child.socket);
    OK(cuMemRelease(handle));
    OK(cuMemFree(address));
    ck_assert_uint_eq(memory_in_use(), 0);
    send_signal(child.socket);
    ck_assert_int_eq(wait_for(child), 0);
    ck_assert(!report_has(child.pid, "leak"));
}

static const struct {
    const char *faults, *only;
    CUresult results[3];
} plans[] = {
    {"cuDeviceGetCount", "", {CUDA_ERROR_UNKNOWN, 0, 0}},
    {"cuDeviceGetCount:2:OUT_OF_MEMORY", "", {0, CUDA_ERROR_OUT_OF_MEMORY, 0}},
    {"cuMemMap,cuDeviceGetCount:2+", "", {0, CUDA_ERROR_UNKNOWN, CUDA_ERROR_UNKNOWN}},
    {"*:4:CUDA_ERROR_NO_DEVICE", "", {0, 0, CUDA_ERROR_NO_DEVICE}},
    {"cuDeviceGetCount", "check_standin", {CUDA_ERROR_UNKNOWN, 0, 0}},
    {"cuDeviceGetCount", "stokerd", {0, 0, 0}},
};

TEST_EACH(the_chosen_call_fails, sizeof plans / sizeof *plans)
{
    set("STANDIN_FAIL", plans[_i].faults);
    set("STANDIN_ONLY", plans[_i].only);
    OK(cuInit(0));
    for (int call = 0; call < 3; call++)
        ck_assert_int_eq(cuDeviceGetCount(&(int){0}), plans[_i].results[call]);
}

TEST_EACH(a_sticky_error_stays_for_the_whole_process, 2)
{
    CUresult error = _i ? CUDA_ERROR_ECC_UNCORRECTABLE : CUDA_ERROR_ILLEGAL_ADDRESS;
    set("STANDIN_FAIL",
        _i ? "cuCtxSynchronize:1:ECC_UNCORRECTABLE:sticky" : "cuCtxSynchronize:1:ILLEGAL_ADDRESS");
    open_device(0);
    CUdeviceptr address = new_memory(1);
    ck_assert_int_eq(cuCtxSynchronize(), error);
    ck_assert_int_eq(cuMemFree(address), error);
    OK(cuDevicePrimaryCtxRelease(0));
    ck_assert_int_eq(cuDevicePrimaryCtxRetain(&(CUcontext){0}, 1), error);
}

TEST(a_failed_release_still_releases)
{
    set("STANDIN_FAIL", "cuMemFree_v2");
    open_device(0);
    GIVES(UNKNOWN, cuMemFree(new_memory(100)));
    ck_assert_uint_eq(memory_in_use(), 0);
    ck_assert(report_has(getpid(), "injected CUDA_ERROR_UNKNOWN cuMemFree_v2"));
}

TEST(a_skipped_call_does_nothing)
{
    set("STANDIN_SKIP", "cuCtxSynchronize,cuMemFree_v2");
    open_device(0);
    hold(NULL);
    OK(cuCtxSynchronize());
    GIVES(NOT_READY, cuStreamQuery(NULL));
    OK(cuMemFree(new_memory(100)));
    ck_assert_uint_eq(memory_in_use(), 100);
}

static void initialise_quietly(int socket)
{
    dup2(socket, STDERR_FILENO);
    cuInit(0);
}

static const char *const mistakes[][2] = {
    {"STANDIN_FAIL", "cuMemAlloc"}, {"STANDIN_FAIL", "cuInit:0"}, {"STANDIN_FAIL", "cuInit:1:OOM"},
    {"STANDIN_GPUS", "two"},        {"STANDIN_EXCLUSIVE", "yes"},
};

TEST_EACH(a_mistaken_setting_ends_the_process, sizeof mistakes / sizeof *mistakes)
{
    set(mistakes[_i][0], mistakes[_i][1]);
    struct child child = start_child(initialise_quietly);
    ck_assert_int_eq(wait_for(child), 70);
    char message[256] = "";
    ck_assert_int_gt(read(child.socket, message, sizeof message - 1), 0);
    ck_assert_ptr_nonnull(strstr(message, mistakes[_i][1]));
}
