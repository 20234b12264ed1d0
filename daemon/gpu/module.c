#include "daemon/gpu/module.h"

#include "daemon/pipeline/offload/trial.h"

/* The machine code and PTX. Without nvcc, the build has no file that defines it. */
extern const uint8_t gpu_image[] __attribute__((weak));

static const struct {
    const char *name;
    unsigned threads;
} kernels[] = {
#define DESCRIBE(name, threads) {"stoker_" #name, threads},
    GPU_KERNELS(DESCRIBE)
#undef DESCRIBE
};

static int queue(const struct module *module, const struct context *context,
                 const struct program *program, CUdeviceptr memory, CUdeviceptr slot,
                 struct error *err)
{
    CUstream stream = context->stream;
    if (CUDA(err, cuMemcpyHtoDAsync_v2, memory, program->staging, program->uploaded, stream) < 0)
        return -1;
    for (enum stage stage = 0; stage < STAGE_COUNT; stage++) {
        struct launch launch = program->launches[stage];
        void *arguments[] = {&memory, &slot, &launch.tasks, &launch.count};
        if (launch.count &&
            CUDA(err, cuLaunchKernel, module->functions[launch.kernel], launch.blocks, 1, 1,
                 kernels[launch.kernel].threads, 1, 1, 0, stream, arguments, NULL) < 0)
            return -1;
    }
    return CUDA(err, cuMemcpyDtoHAsync_v2, program_at(program, GPU_STALE_FLAG),
                memory + GPU_STALE_FLAG, sizeof(uint32_t), stream);
}

int module_run(const struct module *module, const struct context *context,
               const struct program *program, CUdeviceptr memory, CUdeviceptr slot,
               struct error *err)
{
    struct error later;
    bool queued = queue(module, context, program, memory, slot, err) == 0;
    if (context_wait(context, queued ? err : &later) < 0 || !queued)
        return -1;
    return *(const uint32_t *)program_at(program, GPU_STALE_FLAG) != 0;
}

struct tester {
    struct trial_runner runner;
    const struct module *module;
    const struct context *context;
};

static int run_trial(const struct trial_runner *runner, const struct program *program, void *out,
                     size_t size, struct error *err)
{
    const struct tester *tester = CONTAINER_OF(runner, struct tester, runner);
    uint64_t room = program->sizes.upload + program->sizes.scratch;
    CUdeviceptr memory;
    if (CUDA(err, cuMemAlloc_v2, &memory, room + size) < 0)
        return -1;
    CUdeviceptr slot = memory + room;
    int result = context_upload(tester->context, slot, out, size, err);
    if (result == 0)
        result = module_run(tester->module, tester->context, program, memory, slot, err);
    if (result == 0)
        result = context_download(tester->context, out, slot, size, err);
    CUDA_UNDO(cuMemFree_v2, memory);
    return result;
}

static int load(struct module *module, struct error *err)
{
    CUmodule handle;
    if (!gpu_image)
        return error_set(err, ERROR_UNSUPPORTED, "the daemon was built without nvcc");
    CUresult result = cuda.cuModuleLoadData(&handle, gpu_image);
    if (cuda_check(result, "cuModuleLoadData", err) < 0) {
        err->code = result == CUDA_ERROR_OUT_OF_MEMORY ? ERROR_DEVICE : ERROR_UNSUPPORTED;
        return error_context(err, "the kernels do not load on this card and driver");
    }
    module->handle = handle;
    for (size_t i = 0; i < KERNEL_COUNT; i++)
        if (CUDA(err, cuModuleGetFunction, &module->functions[i], handle, kernels[i].name) < 0)
            return -1;
    return 0;
}

int module_prepare(struct module *module, const struct context *context,
                   const struct engine *engine, struct error *err)
{
    struct tester tester = {{run_trial}, module, context};
    if (module->handle)
        return 0;
    if (module->verdict.code != ERROR_UNSUPPORTED && load(module, &module->verdict) == 0 &&
        trial_run(engine, &tester.runner, &module->verdict) == 0)
        return 0;
    module_unload(module);
    *err = module->verdict;
    return -1;
}

void module_unload(struct module *module)
{
    if (module->handle)
        CUDA_UNDO(cuModuleUnload, TAKE(module->handle));
}
