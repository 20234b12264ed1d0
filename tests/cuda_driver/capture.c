/* Graph capture, as far as it restricts other calls. Captured work is dropped, since no graph can
 * be launched. */
#include "tests/cuda_driver/stream.h"

static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

typedef bool conflict_test(const struct stream *capturing, int gpu);

static bool in_context(const struct stream *capturing, int gpu)
{
    return capturing->object.gpu == gpu;
}

static bool blocks_legacy_stream(const struct stream *capturing, int gpu)
{
    return capturing->object.gpu == gpu && capturing->type == BLOCKING;
}

static bool forbids_unsafe_calls(const struct stream *capturing, int gpu)
{
    (void)gpu;
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (capturing->capture.thread == thread_number())
        return capturing->capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           capturing->capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

static bool find_conflicts(conflict_test *conflicts, int gpu, bool invalidate)
{
    bool found = false;
    for (enum kind kind = STREAM; kind <= DEFAULT_STREAM; kind++) {
        for (struct stream *stream = NULL; (stream = object_next(stream, kind));) {
            if (!is_capturing(stream) || !conflicts(stream, gpu))
                continue;
            found = true;
            if (invalidate)
                stream->capture.status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
        }
    }
    return found;
}

/* `stream` may be NULL. */
CUresult capture_break(struct stream *stream, CUresult error, const char *reason)
{
    if (stream)
        stream->capture.status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    return violation(error, "capture", "%s", reason);
}

CUresult capture_check_unsafe_call(void)
{
    if (!find_conflicts(forbids_unsafe_calls, NO_GPU, true))
        return CUDA_SUCCESS;
    return capture_break(NULL, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "unsafe during a capture");
}

CUresult capture_check_context(int gpu)
{
    if (!find_conflicts(in_context, gpu, true))
        return CUDA_SUCCESS;
    return capture_break(NULL, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                         "a stream of the context is capturing");
}

CUresult capture_check_submit(const struct stream *stream)
{
    if (stream->capture.status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (stream->type != LEGACY || !find_conflicts(blocks_legacy_stream, stream->object.gpu, true))
        return CUDA_SUCCESS;
    return capture_break(NULL, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                         "the legacy stream would wait for a capturing one");
}

CUresult capture_check_wait(struct stream *stream)
{
    if (is_capturing(stream))
        return capture_break(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "it is capturing");
    TRY(capture_check_submit(stream));
    return capture_check_unsafe_call();
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    ENTER(INITIALISED);
    REQUIRE(mode && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    CUstreamCaptureMode before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream handle, CUstreamCaptureMode mode)
{
    ENTER(IN_CONTEXT);
    REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    if (stream->type == LEGACY)
        return capture_break(NULL, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                             "the legacy stream cannot capture");
    if (is_capturing(stream))
        return capture_break(NULL, CUDA_ERROR_ILLEGAL_STATE, "it is already capturing");
    stream->capture.status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    stream->capture.mode = mode;
    stream->capture.thread = thread_number();
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *result)
{
    ENTER(IN_CONTEXT);
    REQUIRE(result);
    *result = NULL;
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    if (!is_capturing(stream))
        return capture_break(NULL, CUDA_ERROR_ILLEGAL_STATE, "it is not capturing");
    if (stream->capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        stream->capture.thread != thread_number())
        return capture_break(stream, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
                             "another thread began it");
    bool valid = stream->capture.status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
    stream->capture.status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (!valid)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    struct object *graph = object_new(GRAPH, stream->object.gpu, sizeof *graph);
    *result = to_pointer(graph->id);
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status)
{
    ENTER(IN_CONTEXT);
    REQUIRE(status);
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    if (stream->type == LEGACY && find_conflicts(blocks_legacy_stream, stream->object.gpu, false))
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *status = stream->capture.status;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph handle)
{
    ENTER(HEALTHY | RELEASES);
    struct object *graph = object_by_id(GRAPH, (uintptr_t)handle);
    if (!graph)
        return bad_handle(CUDA_ERROR_INVALID_VALUE, GRAPH, (uintptr_t)handle);
    object_free(graph);
    return released();
}
