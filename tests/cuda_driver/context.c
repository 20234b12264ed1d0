/* Primary contexts, and each thread's stack of current ones. */
#include "tests/cuda_driver/ledger.h"
#include "tests/cuda_driver/stream.h"

enum {
    MAX_DEPTH = 64
};

/* A primary context keeps its handle when it is destroyed and retained again. */
static struct CUctx_st {
    unsigned retains;
    void *exclusive; /* the hold on a GPU in exclusive-process mode */
} contexts[MAX_GPUS];

static _Thread_local CUcontext stack[MAX_DEPTH];
static _Thread_local int depth;

static CUresult check_handle(CUcontext context)
{
    for (int gpu = 0; gpu < driver.settings.gpus; gpu++)
        if (context == &contexts[gpu])
            return CUDA_SUCCESS;
    return violation(CUDA_ERROR_INVALID_CONTEXT, "context", "%p is not a context", (void *)context);
}

CUresult context_to_gpu(CUcontext context, int *gpu)
{
    TRY(check_handle(context));
    *gpu = (int)(context - contexts);
    if (!contexts[*gpu].retains)
        return violation(CUDA_ERROR_CONTEXT_IS_DESTROYED, "context", "GPU %d's was released", *gpu);
    return CUDA_SUCCESS;
}

CUresult context_check_current(void)
{
    int gpu;
    if (!depth)
        return violation(CUDA_ERROR_INVALID_CONTEXT, "context", "none is current on this thread");
    return context_to_gpu(stack[depth - 1], &gpu);
}

int current_gpu(void)
{
    return (int)(stack[depth - 1] - contexts);
}

void contexts_report_leaks(void)
{
    for (int gpu = 0; gpu < MAX_GPUS; gpu++)
        if (contexts[gpu].retains)
            report("leak", "context", "cuDevicePrimaryCtxRetain", "%u retains, GPU %d, at exit",
                   contexts[gpu].retains, gpu);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *result, CUdevice device)
{
    ENTER(HEALTHY);
    REQUIRE(result);
    int gpu;
    TRY(device_to_gpu(device, &gpu));
    CUcontext context = &contexts[gpu];
    if (has_gpu(driver.settings.prohibited, gpu))
        return CUDA_ERROR_UNKNOWN;
    if (!context->retains && has_gpu(driver.settings.exclusive, gpu))
        TRY(ledger_take_gpu(gpu, &context->exclusive));
    counters[COUNT_CONTEXTS + gpu].value = ++context->retains;
    *result = context;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    ENTER(INITIALISED | RELEASES);
    int gpu;
    TRY(device_to_gpu(device, &gpu));
    CUcontext context = &contexts[gpu];
    while (context->retains == 1 && !fence_is_done(fence_context(gpu)))
        pthread_cond_wait(&driver.progress, &driver.lock);
    if (!context->retains)
        return violation(CUDA_ERROR_INVALID_CONTEXT, "context", "GPU %d's is not retained", gpu);
    if (--context->retains == 0) {
        objects_end_context(gpu);
        ledger_drop(context->exclusive);
        context->exclusive = NULL;
    }
    counters[COUNT_CONTEXTS + gpu].value = context->retains;
    return released();
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    ENTER(INITIALISED);
    REQUIRE(flags && active);
    int gpu;
    TRY(device_to_gpu(device, &gpu));
    *flags = 0;
    *active = contexts[gpu].retains > 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    ENTER(INITIALISED);
    TRY(check_handle(context));
    if (depth == MAX_DEPTH)
        return violation(CUDA_ERROR_OUT_OF_MEMORY, "context", "%d pushes without a pop", depth);
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    ENTER(INITIALISED | RELEASES);
    if (!depth)
        return violation(CUDA_ERROR_INVALID_CONTEXT, "context", "there is none to pop");
    depth--;
    if (context)
        *context = stack[depth];
    return released();
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    ENTER(INITIALISED);
    if (context)
        TRY(check_handle(context));
    if (depth)
        depth--;
    if (context)
        stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    ENTER(INITIALISED);
    REQUIRE(context);
    *context = depth ? stack[depth - 1] : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTER(IN_CONTEXT);
    REQUIRE(device);
    gpu_to_device(current_gpu(), device);
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    ENTER(IN_CONTEXT);
    TRY(capture_check_context(current_gpu()));
    return fence_wait(fence_context(current_gpu()));
}
