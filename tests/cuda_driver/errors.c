/* The errors that the stand-in returns or can inject. The sticky ones are those after which, by
 * cuda.h, the process or the context cannot go on. The descriptions are not NVIDIA's. */
#include "tests/cuda_driver/driver.h"

#include <string.h>

#define PLAIN(name) CUDA_ERROR_##name, false, "CUDA_ERROR_" #name
#define STICKY(name) CUDA_ERROR_##name, true, "CUDA_ERROR_" #name

static const struct error {
    CUresult code;
    bool sticky;
    const char *name, *description;
} errors[] = {
    {CUDA_SUCCESS, false, "CUDA_SUCCESS", "no error"},
    {PLAIN(INVALID_VALUE), "an argument is not valid"},
    {PLAIN(OUT_OF_MEMORY), "out of memory"},
    {PLAIN(NOT_INITIALIZED), "the driver is not initialised"},
    {PLAIN(DEINITIALIZED), "the driver is shutting down"},
    {PLAIN(STUB_LIBRARY), "the driver is a stub"},
    {PLAIN(DEVICE_UNAVAILABLE), "the device is busy or unavailable"},
    {PLAIN(NO_DEVICE), "there is no device"},
    {PLAIN(INVALID_DEVICE), "the device is not valid"},
    {PLAIN(INVALID_IMAGE), "the kernel image is not valid"},
    {PLAIN(INVALID_CONTEXT), "the context is not valid"},
    {PLAIN(MAP_FAILED), "mapping failed"},
    {PLAIN(NO_BINARY_FOR_GPU), "no kernel image suits the device"},
    {PLAIN(ECC_UNCORRECTABLE), "a memory error could not be corrected"},
    {PLAIN(INVALID_PTX), "the PTX did not compile"},
    {PLAIN(UNSUPPORTED_PTX_VERSION), "the PTX is newer than the driver"},
    {PLAIN(OPERATING_SYSTEM), "a system call failed"},
    {PLAIN(INVALID_HANDLE), "the handle is not valid"},
    {PLAIN(ILLEGAL_STATE), "the resource is in the wrong state"},
    {PLAIN(NOT_FOUND), "the name was not found"},
    {PLAIN(NOT_READY), "the work has not finished"},
    {STICKY(ILLEGAL_ADDRESS), "the device used an illegal address"},
    {PLAIN(LAUNCH_OUT_OF_RESOURCES), "the launch needs too many resources"},
    {STICKY(LAUNCH_TIMEOUT), "a kernel ran for too long"},
    {PLAIN(CONTEXT_IS_DESTROYED), "the context has been destroyed"},
    {STICKY(ASSERT), "an assertion failed on the device"},
    {PLAIN(HOST_MEMORY_ALREADY_REGISTERED), "the memory is already registered"},
    {PLAIN(HOST_MEMORY_NOT_REGISTERED), "the memory is not registered"},
    {STICKY(HARDWARE_STACK_ERROR), "a kernel broke its stack"},
    {STICKY(ILLEGAL_INSTRUCTION), "a kernel ran an illegal instruction"},
    {STICKY(MISALIGNED_ADDRESS), "a kernel used a misaligned address"},
    {STICKY(INVALID_ADDRESS_SPACE), "a kernel used the wrong address space"},
    {STICKY(INVALID_PC), "a kernel jumped out of its code"},
    {STICKY(LAUNCH_FAILED), "a kernel failed"},
    {PLAIN(NOT_PERMITTED), "the operation is not permitted"},
    {PLAIN(NOT_SUPPORTED), "the operation is not supported"},
    {PLAIN(SYSTEM_NOT_READY), "the system is not ready"},
    {PLAIN(SYSTEM_DRIVER_MISMATCH), "the library and the kernel driver differ"},
    {PLAIN(COMPAT_NOT_SUPPORTED_ON_DEVICE), "the device has no forward compatibility"},
    {PLAIN(STREAM_CAPTURE_UNSUPPORTED), "not permitted during a capture"},
    {PLAIN(STREAM_CAPTURE_INVALIDATED), "an earlier error ended the capture"},
    {PLAIN(STREAM_CAPTURE_ISOLATION), "a dependency would leave the capture"},
    {PLAIN(STREAM_CAPTURE_IMPLICIT), "the legacy stream would wait for a capture"},
    {PLAIN(CAPTURED_EVENT), "the event was recorded in a capture"},
    {PLAIN(STREAM_CAPTURE_WRONG_THREAD), "another thread began the capture"},
    {STICKY(EXTERNAL_DEVICE), "an external device failed"},
    {PLAIN(UNKNOWN), "the cause is unknown"},
};

enum {
    ERRORS = sizeof errors / sizeof *errors
};

static const struct error *find(CUresult code)
{
    for (size_t i = 0; i < ERRORS; i++)
        if (errors[i].code == code)
            return &errors[i];
    return NULL;
}

static const char *without_prefix(const char *name)
{
    name += strncmp(name, "CUDA_", 5) == 0 ? 5 : 0;
    return name + (strncmp(name, "ERROR_", 6) == 0 ? 6 : 0);
}

bool error_by_name(const char *name, CUresult *error)
{
    for (size_t i = 0; i < ERRORS; i++) {
        if (strcmp(without_prefix(errors[i].name), without_prefix(name)) == 0) {
            *error = errors[i].code;
            return true;
        }
    }
    return false;
}

const char *error_name(CUresult error)
{
    const struct error *found = find(error);
    return found ? found->name : NULL;
}

bool error_is_sticky(CUresult error)
{
    const struct error *found = find(error);
    return found && found->sticky;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    ENTER(ANY_TIME | DESCRIBES_ERROR);
    REQUIRE(name);
    *name = error_name(error);
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **description)
{
    ENTER(ANY_TIME | DESCRIBES_ERROR);
    REQUIRE(description);
    const struct error *found = find(error);
    *description = found ? found->description : NULL;
    return found ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
