#include "proto/cuda/context.h"

int context_enter(const struct context *context, struct visit *visit, struct error *err)
{
    *visit = (struct visit){.capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    if (CUDA(err, cuCtxPushCurrent_v2, context->handle) < 0)
        return -1;
    visit->entered = true;
    visit->relaxed = CUDA(NULL, cuThreadExchangeStreamCaptureMode, &visit->capture_mode) == 0;
    return 0;
}

void context_leave(struct visit *visit)
{
    CUcontext popped;
    if (visit->relaxed)
        CUDA_UNDO(cuThreadExchangeStreamCaptureMode, &visit->capture_mode);
    if (visit->entered)
        CUDA_UNDO(cuCtxPopCurrent_v2, &popped);
    *visit = (struct visit){0};
}

int context_enter_to_free(const struct context *context, struct visit *visit)
{
    return context_enter(context, visit, NULL) < 0 ? context_enter(context, visit, NULL) : 0;
}

/* The stream is non-blocking, so that a copy never waits for the trainer's default stream. */
static int make_stream(struct context *context, struct error *err)
{
    AUTO_LEAVE struct visit visit;
    return context_enter(context, &visit, err)
               ?: CUDA(err, cuStreamCreate, &context->stream, CU_STREAM_NON_BLOCKING)
               ?: CUDA(err, cuEventCreate, &context->copied,
                       CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING);
}

int context_open(struct context *context, CUdevice device, struct error *err)
{
    CUcontext handle;
    *context = (struct context){.device = device};
    if (CUDA(err, cuDevicePrimaryCtxRetain, &handle, device) < 0)
        return -1;
    context->handle = handle;
    if (make_stream(context, err) == 0)
        return 0;
    context_close(context);
    return -1;
}

void context_close(struct context *context)
{
    struct visit visit;
    if (!context->handle)
        return;
    if (context_enter_to_free(context, &visit) == 0) {
        if (context->copied)
            CUDA_UNDO(cuEventDestroy_v2, context->copied);
        if (context->stream)
            CUDA_UNDO(cuStreamDestroy_v2, context->stream);
        context_leave(&visit);
    }
    CUDA_UNDO(cuDevicePrimaryCtxRelease_v2, context->device);
    *context = (struct context){0};
}

int context_wait(const struct context *context, struct error *err)
{
    if (CUDA(err, cuEventRecord, context->copied, context->stream) == 0 &&
        CUDA(err, cuEventSynchronize, context->copied) == 0)
        return 0;
    CUDA_UNDO(cuCtxSynchronize); /* the caller is about to free both ends */
    return -1;
}

int context_upload(const struct context *context, CUdeviceptr to, const void *from, size_t size,
                   struct error *err)
{
    return CUDA(err, cuMemcpyHtoDAsync_v2, to, from, size, context->stream)
               ?: context_wait(context, err);
}

int context_download(const struct context *context, void *to, CUdeviceptr from, size_t size,
                     struct error *err)
{
    return CUDA(err, cuMemcpyDtoHAsync_v2, to, from, size, context->stream)
               ?: context_wait(context, err);
}

int context_copy(const struct context *context, CUdeviceptr to, CUdeviceptr from, size_t size,
                 struct error *err)
{
    return CUDA(err, cuMemcpyDtoDAsync_v2, to, from, size, context->stream)
               ?: context_wait(context, err);
}
