#include "tests/cuda_driver/module.h"

#include "tests/cuda_driver/fatbin.h"
#include "tests/cuda_driver/stream.h"

#include <stdio.h>
#include <string.h>

/* A function's handle is its module's, with the kernel's number plus one from this bit on. */
#define KERNEL_SHIFT 56

struct module {
    struct object object;
    uint64_t kernels; /* a bit for each of kernel_codes that the image has */
};

static const char *symbol(size_t kernel)
{
    static char name[64];
    snprintf(name, sizeof name, "stoker_%s", kernel_codes[kernel].name);
    return name;
}

static CUresult module_find(uint64_t id, struct module **module)
{
    *module = object_by_id(MODULE, id);
    if (!*module)
        bad_handle(CUDA_ERROR_INVALID_HANDLE, MODULE, id);
    else if ((*module)->object.gpu != current_gpu())
        violation(CUDA_ERROR_INVALID_HANDLE, "context", "the module is another context's");
    else
        return CUDA_SUCCESS;
    return CUDA_ERROR_INVALID_HANDLE;
}

CUresult function_find(CUfunction function, uint64_t *id, const struct kernel_code **kernel)
{
    uint64_t handle = (uintptr_t)function, number = (handle >> KERNEL_SHIFT) - 1;
    struct module *module;
    *id = handle & ((1ULL << KERNEL_SHIFT) - 1);
    TRY(module_find(*id, &module));
    if (number >= 64 || !(module->kernels >> number & 1))
        return violation(CUDA_ERROR_INVALID_HANDLE, "handle", "%p is not a function",
                         (void *)function);
    *kernel = &kernel_codes[number];
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *handle, const void *image)
{
    ENTER(IN_CONTEXT | UNSAFE_IN_CAPTURE);
    REQUIRE(handle && image);
    struct code code;
    TRY(fatbin_choose(image, driver.settings.capability, &code));
    struct module *module = object_new(MODULE, current_gpu(), sizeof *module);
    module->object.size = code.size;
    for (size_t i = 0; kernel_codes[i].name; i++)
        module->kernels |= (uint64_t)code_has_kernel(&code, symbol(i)) << i;
    *handle = to_pointer(module->object.id);
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule handle)
{
    ENTER(IN_CONTEXT | UNSAFE_IN_CAPTURE | RELEASES);
    struct module *module;
    TRY(module_find((uintptr_t)handle, &module));
    for (struct work *work = NULL; !driver.sticky && (work = work_next(work));)
        if (work->module == module->object.id)
            driver.sticky = violation(CUDA_ERROR_ILLEGAL_ADDRESS, "in-use",
                                      "a queued %s still needs the module", work->creator);
    object_free(&module->object);
    return released();
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule handle, const char *name)
{
    ENTER(IN_CONTEXT);
    REQUIRE(function && name);
    struct module *module;
    TRY(module_find((uintptr_t)handle, &module));
    for (uint64_t i = 0; kernel_codes[i].name; i++) {
        if (module->kernels >> i & 1 && strcmp(symbol(i), name) == 0) {
            *function = to_pointer(module->object.id | (i + 1) << KERNEL_SHIFT);
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}
