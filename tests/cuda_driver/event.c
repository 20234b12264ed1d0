/* Events. Each is a fence, which recording replaces. */
#include "tests/cuda_driver/stream.h"

struct event {
    struct object object;
    struct fence fence;
    uint64_t captured_on; /* the stream, if it was last recorded in a capture */
};

static CUresult event_find(CUevent handle, struct event **event)
{
    *event = object_by_id(EVENT, (uintptr_t)handle);
    if (*event)
        return CUDA_SUCCESS;
    bad_handle(CUDA_ERROR_INVALID_HANDLE, EVENT, (uintptr_t)handle);
    return CUDA_ERROR_INVALID_HANDLE;
}

static CUresult check_context(const struct event *event, int gpu)
{
    if (event->object.gpu == gpu)
        return CUDA_SUCCESS;
    return violation(CUDA_ERROR_INVALID_HANDLE, "context", "the event is GPU %d's, not GPU %d's",
                     event->object.gpu, gpu);
}

/* NULL unless the event was recorded in a capture and its stream is still capturing. */
static struct stream *capturing_stream(const struct event *event)
{
    struct stream *stream = object_by_id(STREAM, event->captured_on);
    if (!stream)
        stream = object_by_id(DEFAULT_STREAM, event->captured_on);
    return stream && is_capturing(stream) ? stream : NULL;
}

static CUresult check_not_captured(const struct event *event)
{
    if (!event->captured_on)
        return CUDA_SUCCESS;
    return capture_break(capturing_stream(event), CUDA_ERROR_CAPTURED_EVENT,
                         "the event was recorded in a capture");
}

CUresult cuEventCreate(CUevent *handle, unsigned flags)
{
    ENTER(IN_CONTEXT);
    REQUIRE(handle && !(flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)));
    struct event *event = object_new(EVENT, current_gpu(), sizeof *event);
    *handle = to_pointer(event->object.id);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent handle)
{
    ENTER(IN_CONTEXT | RELEASES);
    struct event *event;
    TRY(event_find(handle, &event));
    object_free(&event->object);
    return released();
}

CUresult cuEventRecord(CUevent handle, CUstream stream_handle)
{
    ENTER(IN_CONTEXT);
    struct event *event;
    struct stream *stream;
    TRY(event_find(handle, &event));
    TRY(stream_find(stream_handle, &stream));
    TRY(check_context(event, stream->object.gpu));
    TRY(work_submit(stream, &(struct work){0})); /* takes on the legacy stream's ordering */
    event->fence = fence_stream(stream);
    event->captured_on = is_capturing(stream) ? stream->object.id : 0;
    return CUDA_SUCCESS;
}

#if STANDIN_VERSION >= 12050
/* For a cuda.h that is older than the call. */
__attribute__((visibility("default"))) CUresult cuCtxRecordEvent(CUcontext context, CUevent handle);

CUresult cuCtxRecordEvent(CUcontext context, CUevent handle)
{
    ENTER(HEALTHY);
    if (driver.settings.version < 12050)
        return CUDA_ERROR_NOT_SUPPORTED;
    int gpu;
    struct event *event;
    TRY(context_to_gpu(context, &gpu));
    TRY(event_find(handle, &event));
    TRY(check_context(event, gpu));
    TRY(capture_check_context(gpu));
    event->fence = fence_context(gpu);
    event->captured_on = 0;
    return CUDA_SUCCESS;
}
#endif

CUresult cuEventQuery(CUevent handle)
{
    ENTER(HEALTHY);
    struct event *event;
    TRY(event_find(handle, &event));
    TRY(check_not_captured(event));
    TRY(capture_check_unsafe_call());
    return fence_is_done(event->fence) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent handle)
{
    ENTER(IN_CONTEXT);
    struct event *event;
    TRY(event_find(handle, &event));
    TRY(check_not_captured(event));
    TRY(capture_check_unsafe_call());
    return fence_wait(event->fence);
}

CUresult cuStreamWaitEvent(CUstream stream_handle, CUevent handle, unsigned flags)
{
    ENTER(IN_CONTEXT);
    REQUIRE(flags == 0);
    struct event *event;
    struct stream *stream;
    TRY(event_find(handle, &event));
    TRY(stream_find(stream_handle, &stream));
    struct stream *origin = capturing_stream(event);
    if (origin && origin != stream)
        return violation(CUDA_ERROR_NOT_SUPPORTED, "unmodelled", "a capture over several streams");
    if (!origin)
        TRY(check_not_captured(event));
    if (!origin && is_capturing(stream) && event->fence.ticket)
        return capture_break(stream, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                             "the event was recorded outside the capture");
    return work_submit(stream, &(struct work){.after = event->fence});
}
