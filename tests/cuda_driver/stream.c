/* The calls on streams. */
#include "tests/cuda_driver/stream.h"

static struct stream *new_stream(enum kind kind, enum stream_type type)
{
    static uint64_t streams;
    struct stream *stream = object_new(kind, current_gpu(), sizeof *stream);
    stream->type = type;
    stream->random = scramble(driver.settings.seed) + ++streams;
    return stream;
}

/* `owner` is 0 for the legacy stream. */
static struct stream *default_stream(uint64_t owner)
{
    struct stream *stream = NULL;
    while ((stream = object_next(stream, DEFAULT_STREAM)))
        if (stream->object.gpu == current_gpu() && stream->owner == owner)
            return stream;
    stream = new_stream(DEFAULT_STREAM, owner ? BLOCKING : LEGACY);
    stream->owner = owner;
    return stream;
}

CUresult stream_find(CUstream handle, struct stream **stream)
{
    if (!handle || handle == CU_STREAM_LEGACY)
        *stream = default_stream(0);
    else if (handle == CU_STREAM_PER_THREAD)
        *stream = default_stream(thread_number());
    else
        *stream = object_by_id(STREAM, (uintptr_t)handle);
    if (*stream)
        return CUDA_SUCCESS;
    bad_handle(CUDA_ERROR_INVALID_HANDLE, STREAM, (uintptr_t)handle);
    return CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags)
{
    ENTER(IN_CONTEXT);
    REQUIRE(handle && flags <= CU_STREAM_NON_BLOCKING);
    *handle = to_pointer(new_stream(STREAM, flags ? NON_BLOCKING : BLOCKING)->object.id);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream handle)
{
    ENTER(IN_CONTEXT | RELEASES);
    struct stream *stream = object_by_id(STREAM, (uintptr_t)handle);
    if (!stream)
        return bad_handle(CUDA_ERROR_INVALID_HANDLE, STREAM, (uintptr_t)handle);
    if (is_capturing(stream))
        return capture_break(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "it is capturing");
    object_free(&stream->object);
    return released();
}

/* The legacy stream is done only when the blocking streams of its context are. */
static bool is_done(struct fence fence, enum stream_type type)
{
    for (struct work *work = NULL; type == LEGACY && (work = work_next(work));)
        if (work->type == BLOCKING && work->place.gpu == fence.gpu &&
            work->place.ticket <= fence.ticket)
            return false;
    return fence_is_done(fence);
}

CUresult cuStreamSynchronize(CUstream handle)
{
    ENTER(IN_CONTEXT);
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    TRY(capture_check_wait(stream));
    struct fence fence = fence_stream(stream);
    enum stream_type type = stream->type;
    while (!is_done(fence, type))
        pthread_cond_wait(&driver.progress, &driver.lock);
    return driver.sticky;
}

CUresult cuStreamQuery(CUstream handle)
{
    ENTER(IN_CONTEXT);
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    TRY(capture_check_wait(stream));
    return is_done(fence_stream(stream), stream->type) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

static void run_host_function(struct work *work)
{
    call_host_function(work->function, work->data);
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void *data)
{
    ENTER(IN_CONTEXT);
    REQUIRE(function);
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    return work_submit(
        stream, &(struct work){.run = run_host_function, .function = function, .data = data});
}
