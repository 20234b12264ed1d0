/* cuInit, and the GPUs as this process sees them. */
#include "tests/cuda_driver/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* cuda.h renames this to _v2 or not, depending on its version. The driver has both. */
#undef cuDeviceGetUuid
#pragma GCC visibility push(default)
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device);
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device);
#pragma GCC visibility pop

static int visible[MAX_GPUS], visible_count;

/* It has a zero byte and bytes over 127, to catch code that takes it for a string of char. */
static CUuuid gpu_uuid(int gpu)
{
    CUuuid uuid;
    memcpy(uuid.bytes, "\x57\x00\xd1\xf0\x9a\x3c\x4e\x82\xb6\x15\xc7\x08\xe9\x2b\x64\xad", 16);
    uuid.bytes[3] = (char)(0xf0 + gpu);
    return uuid;
}

static bool uuid_starts_with(int gpu, const char *prefix, size_t length)
{
    CUuuid uuid = gpu_uuid(gpu);
    char text[48] = "GPU", *end = text + 3;
    for (int i = 0; i < 16; i++) {
        bool dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        end += snprintf(end, 4, "%s%02x", dash ? "-" : "", (unsigned char)uuid.bytes[i]);
    }
    return length > 4 && strncmp(text, prefix, length) == 0;
}

/* An index, or the start of exactly one UUID. */
static int named_gpu(const char *name, size_t length)
{
    char *end;
    long index = strtol(name, &end, 10);
    if (length && end == name + length)
        return index >= 0 && index < driver.settings.gpus ? (int)index : NO_GPU;
    int found = NO_GPU, matches = 0;
    for (int gpu = 0; gpu < driver.settings.gpus; gpu++) {
        if (uuid_starts_with(gpu, name, length)) {
            found = gpu;
            matches++;
        }
    }
    return matches == 1 ? found : NO_GPU;
}

/* The list ends at the first entry that names no GPU. */
static CUresult choose_visible(const char *list)
{
    visible_count = 0;
    for (int gpu = 0; !list && gpu < driver.settings.gpus; gpu++)
        visible[visible_count++] = gpu;
    while (list) {
        size_t length = strcspn(list, ",");
        int gpu = named_gpu(list, length);
        CUdevice earlier;
        if (gpu == NO_GPU)
            break;
        if (gpu_to_device(gpu, &earlier))
            return CUDA_ERROR_INVALID_DEVICE;
        visible[visible_count++] = gpu;
        list = list[length] ? list + length + 1 : NULL;
    }
    return visible_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult device_to_gpu(CUdevice device, int *gpu)
{
    bool valid = device >= 0 && device < visible_count;
    *gpu = valid ? visible[device] : 0;
    if (!valid)
        return violation(CUDA_ERROR_INVALID_DEVICE, "device", "there is no device %d", device);
    return CUDA_SUCCESS;
}

bool gpu_to_device(int gpu, CUdevice *device)
{
    for (*device = 0; *device < visible_count; ++*device)
        if (visible[*device] == gpu)
            return true;
    return false;
}

CUresult cuInit(unsigned flags)
{
    ENTER(ANY_TIME);
    if (driver.forked)
        return violation(CUDA_ERROR_NOT_INITIALIZED, "fork", "forked after cuInit");
    REQUIRE(flags == 0);
    if (!driver.initialised)
        TRY(choose_visible(getenv("CUDA_VISIBLE_DEVICES")));
    driver.initialised = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    ENTER(ANY_TIME);
    REQUIRE(version);
    *version = driver.settings.version;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER(INITIALISED);
    REQUIRE(count);
    *count = visible_count;
    return CUDA_SUCCESS;
}

/* Asking is a fair way to find out whether an ordinal exists, so it breaks no rule. */
CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER(INITIALISED);
    REQUIRE(device);
    if (ordinal < 0 || ordinal >= visible_count)
        return CUDA_ERROR_INVALID_DEVICE;
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    ENTER(INITIALISED);
    REQUIRE(name && size > 0);
    int gpu;
    TRY(device_to_gpu(device, &gpu));
    snprintf(name, size, "Stand-in GPU %d", gpu);
    return CUDA_SUCCESS;
}

static CUresult get_uuid(CUuuid *uuid, CUdevice device)
{
    REQUIRE(uuid);
    int gpu;
    TRY(device_to_gpu(device, &gpu));
    *uuid = gpu_uuid(gpu);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    ENTER(INITIALISED);
    return get_uuid(uuid, device);
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    ENTER(INITIALISED);
    return get_uuid(uuid, device);
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
    ENTER(INITIALISED);
    REQUIRE(bytes);
    int gpu;
    TRY(device_to_gpu(device, &gpu));
    *bytes = driver.settings.capacity;
    return CUDA_SUCCESS;
}

/* Negative for an attribute that the stand-in does not have. */
static int attribute_value(CUdevice_attribute attribute, int gpu)
{
    const struct settings *settings = &driver.settings;
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
        if (has_gpu(settings->prohibited, gpu))
            return CU_COMPUTEMODE_PROHIBITED;
        return has_gpu(settings->exclusive, gpu) ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS
                                                 : CU_COMPUTEMODE_DEFAULT;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return settings->capability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return settings->capability % 10;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
        return !has_gpu(settings->no_vmm, gpu);
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
        return !has_gpu(settings->no_vmm | settings->no_export, gpu);
    case CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID:
    case CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID:
        return 0;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
        return 0x1a + gpu;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED:
        return 1;
    default:
        return -1;
    }
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    ENTER(INITIALISED);
    REQUIRE(value);
    int gpu;
    TRY(device_to_gpu(device, &gpu));
    int found = attribute_value(attribute, gpu);
    if (found < 0)
        return violation(CUDA_ERROR_INVALID_VALUE, "unmodelled", "attribute %d", attribute);
    *value = found;
    return CUDA_SUCCESS;
}
