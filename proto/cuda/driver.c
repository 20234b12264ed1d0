#include "proto/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define LIBRARY "libcuda.so.1"

struct cuda_driver cuda;

static pthread_once_t load_once = PTHREAD_ONCE_INIT;
static struct error load_error;
static _Atomic pid_t loaded_by;
static _Atomic bool poisoned;

static int resolve(void *library, const char *name, void *slot, struct error *err)
{
    void *function = dlsym(library, name);
    memcpy(slot, &function, sizeof(function));
    if (!function)
        return error_set(err, ERROR_DEVICE,
                         "the NVIDIA driver is too old: it lacks %s; Stoker needs driver 470 "
                         "(CUDA 11.4) or later",
                         name);
    return 0;
}

/* The library is never closed: its threads outlive its contexts. */
static void open_library(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        error_format(&load_error, ERROR_DEVICE, 0,
                     "no NVIDIA driver was found (%s); install it, or give the container its GPUs",
                     dlerror());
        return;
    }
    loaded_by = getpid();
    struct error optional;
    resolve(library, "cuCtxRecordEvent", &cuda.cuCtxRecordEvent, &optional);
#define RESOLVE(name) resolve(library, #name, &cuda.name, &load_error);
    CUDA_FUNCTIONS(RESOLVE)
#undef RESOLVE
}

static int refuse_fork(struct error *err)
{
    return error_set(err, ERROR_DEVICE,
                     "CUDA cannot be used in a process that was forked after CUDA had started; "
                     "use the \"spawn\" start method");
}

int cuda_load(struct error *err)
{
    if (cuda_is_inherited())
        return refuse_fork(err);
    pthread_once(&load_once, open_library);
    if (load_error.code != ERROR_NONE) {
        *err = load_error;
        return -1;
    }
    CUresult result = cuda.cuInit(0);
    if (result == CUDA_ERROR_NOT_INITIALIZED)
        return refuse_fork(err);
    if (result == CUDA_ERROR_NO_DEVICE)
        return error_set(err, ERROR_DEVICE,
                         "the NVIDIA driver finds no GPU; see nvidia-smi and CUDA_VISIBLE_DEVICES");
    return cuda_check(result, "cuInit", err);
}

bool cuda_is_inherited(void)
{
    return loaded_by && loaded_by != getpid();
}

bool cuda_is_poisoned(void)
{
    return poisoned;
}

/* By number, since older headers lack some of the names. cuda.h says of each that the process must
 * be restarted, but for 214, an uncorrectable memory error, which deserves the same. */
static bool is_sticky(CUresult result)
{
    static const int sticky[] = {214, 226, 700, 702, 710, 714, 715,
                                 716, 717, 718, 719, 721, 810, 911};
    for (size_t i = 0; i < COUNT_OF(sticky); i++)
        if ((int)result == sticky[i])
            return true;
    return false;
}

int cuda_check(CUresult result, const char *function, struct error *err)
{
    if (result == CUDA_SUCCESS)
        return 0;
    if (is_sticky(result))
        poisoned = true;
    const char *name = NULL;
    if (err) {
        cuda.cuGetErrorName(result, &name);
        error_format(err, ERROR_DEVICE, 0, "%s failed with %s (%d)", function,
                     name ?: "an unknown error", (int)result);
    }
    return -1;
}

int cuda_device_id(CUdevice device, struct gpu_id *id, struct error *err)
{
    CUuuid uuid = {0};
    int result = CUDA(err, cuDeviceGetUuid_v2, &uuid, device);
    memcpy(id->bytes, uuid.bytes, sizeof(id->bytes));
    return result;
}

int cuda_check_sharing(CUdevice device, struct error *err)
{
    int mode = 0, virtual_memory = 0, descriptors = 0;
    if (CUDA(err, cuDeviceGetAttribute, &mode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, device) < 0 ||
        CUDA(err, cuDeviceGetAttribute, &virtual_memory,
             CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, device) < 0 ||
        CUDA(err, cuDeviceGetAttribute, &descriptors,
             CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, device) < 0)
        return -1;
    if (mode != CU_COMPUTEMODE_DEFAULT)
        return error_set(err, ERROR_DEVICE, "the GPU's compute mode is %s",
                         mode == CU_COMPUTEMODE_PROHIBITED ? "prohibited" : "exclusive-process");
    if (!virtual_memory || !descriptors)
        return error_set(err, ERROR_DEVICE, "the GPU or its driver cannot export memory");
    return 0;
}
