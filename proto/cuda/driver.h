/* The CUDA driver, loaded on first use, for the daemon and the client alike. Any thread. */
#pragma once

#include <cuda.h>

#include "proto/error.h"
#include "proto/gpu_id.h"

/* By their exact symbols, since a later cuda.h may point the plain names at other signatures. */
#define CUDA_FUNCTIONS(X)                \
    X(cuInit)                            \
    X(cuDriverGetVersion)                \
    X(cuGetErrorName)                    \
    X(cuDeviceGetCount)                  \
    X(cuDeviceGet)                       \
    X(cuDeviceGetName)                   \
    X(cuDeviceGetUuid_v2)                \
    X(cuDeviceGetAttribute)              \
    X(cuDeviceTotalMem_v2)               \
    X(cuDevicePrimaryCtxRetain)          \
    X(cuDevicePrimaryCtxRelease_v2)      \
    X(cuCtxPushCurrent_v2)               \
    X(cuCtxPopCurrent_v2)                \
    X(cuCtxGetCurrent)                   \
    X(cuCtxGetDevice)                    \
    X(cuCtxSynchronize)                  \
    X(cuThreadExchangeStreamCaptureMode) \
    X(cuMemGetAllocationGranularity)     \
    X(cuMemCreate)                       \
    X(cuMemRelease)                      \
    X(cuMemExportToShareableHandle)      \
    X(cuMemImportFromShareableHandle)    \
    X(cuMemAddressReserve)               \
    X(cuMemAddressFree)                  \
    X(cuMemMap)                          \
    X(cuMemUnmap)                        \
    X(cuMemSetAccess)                    \
    X(cuMemGetInfo_v2)                   \
    X(cuMemAlloc_v2)                     \
    X(cuMemFree_v2)                      \
    X(cuMemHostRegister_v2)              \
    X(cuMemHostUnregister)               \
    X(cuMemcpyHtoDAsync_v2)              \
    X(cuMemcpyDtoHAsync_v2)              \
    X(cuMemcpyDtoDAsync_v2)              \
    X(cuMemsetD8Async)                   \
    X(cuModuleLoadData)                  \
    X(cuModuleUnload)                    \
    X(cuModuleGetFunction)               \
    X(cuLaunchKernel)                    \
    X(cuStreamCreate)                    \
    X(cuStreamDestroy_v2)                \
    X(cuEventCreate)                     \
    X(cuEventDestroy_v2)                 \
    X(cuEventRecord)                     \
    X(cuEventQuery)                      \
    X(cuEventSynchronize)

struct cuda_driver {
#define CUDA_MEMBER(name) __typeof__(name) *(name);
    CUDA_FUNCTIONS(CUDA_MEMBER)
#undef CUDA_MEMBER
    CUresult (*cuCtxRecordEvent)(CUcontext context, CUevent event); /* NULL before CUDA 12.5 */
};

extern struct cuda_driver cuda; /* filled by cuda_load() */

/* Loads and initialises the driver. The error says what is missing. */
int cuda_load(struct error *err);

/* Whether this process was forked from one that had loaded it. Then no call may be made. */
bool cuda_is_inherited(void);

/* Whether some call has failed in a way that spoils every later one in this process. */
bool cuda_is_poisoned(void);

/* `err` may be NULL. */
int cuda_check(CUresult result, const char *function, struct error *err);

/* CUDA(err, cuInit, 0) makes the call, and turns a failure into ERROR_DEVICE. */
#define CUDA(err, function, ...) \
    (cuda_check(cuda.function(__VA_ARGS__), #function, err) < 0 ? -1 : 0)

/* For calls that give something back, whose failure nothing could mend. */
#define CUDA_UNDO(function, ...) ((void)cuda_check(cuda.function(__VA_ARGS__), #function, NULL))

int cuda_device_id(CUdevice device, struct gpu_id *id, struct error *err);

/* Fails, with the reason, if two processes cannot share this GPU's memory. Creates no context. */
int cuda_check_sharing(CUdevice device, struct error *err);
