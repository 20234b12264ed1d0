/* Copies and fills. Each call returns as early as NVIDIA's "API synchronization behavior" allows,
 * and the bytes move when the delay is over. */
#include "tests/cuda_driver/memory.h"
#include "tests/cuda_driver/stream.h"

#include <string.h>
#include <xxhash.h>

#define READ CU_MEM_ACCESS_FLAGS_PROT_READ
#define WRITE CU_MEM_ACCESS_FLAGS_PROT_READWRITE

static uint64_t digest(const struct work *work)
{
    return XXH3_64bits(work->source, work->size);
}

static void run_copy(struct work *work)
{
    memcpy(work->target, work->source, work->size);
}

static void run_pinned_upload(struct work *work)
{
    run_copy(work);
    if (digest(work) != work->value)
        report("violation", "pinned-source", work->creator,
               "%zu bytes at %p changed before the copy was over", work->size, work->source);
}

/* An upload that was queued after this download may be meant to read what it wrote. */
static void run_download(struct work *work)
{
    run_copy(work);
    for (struct work *later = work; (later = work_next(later));)
        if (later->pinned_source && ranges_overlap((uintptr_t)later->source, later->size,
                                                   (uintptr_t)work->target, work->size))
            later->value = digest(later);
}

static void run_fill(struct work *work)
{
    memset(work->target, (int)work->value, work->size);
}

static void run_fill_words(struct work *work)
{
    uint32_t *words = work->target;
    for (size_t i = 0; i < work->size / sizeof *words; i++)
        words[i] = work->value;
}

static CUresult submit_and_wait(struct stream *stream, const struct work *work)
{
    TRY(capture_check_wait(stream));
    TRY(work_submit(stream, work));
    return fence_wait(fence_stream(stream));
}

static CUresult upload(CUdeviceptr target, const void *source, size_t size, CUstream handle,
                       bool synchronous)
{
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    if (!size)
        return CUDA_SUCCESS;
    struct work work = {.run = run_copy, .slow = true, .source = source, .size = size};
    TRY(device_resolve(target, size, stream->object.gpu, WRITE, &work.target));
    TRY(host_classify(source, size, READ, &work.pinned_source));
    if (work.pinned_source) {
        work.run = run_pinned_upload;
        work.value = digest(&work);
        return synchronous ? submit_and_wait(stream, &work) : work_submit(stream, &work);
    }
    work.source = work.staging = memcpy(must_allocate(size), source, size);
    return work_submit(stream, &work);
}

static CUresult download(void *target, CUdeviceptr source, size_t size, CUstream handle,
                         bool synchronous)
{
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    if (!size)
        return CUDA_SUCCESS;
    void *bytes;
    bool pinned;
    TRY(device_resolve(source, size, stream->object.gpu, READ, &bytes));
    TRY(host_classify(target, size, WRITE, &pinned));
    struct work work = {
        .run = run_download, .slow = true, .target = target, .source = bytes, .size = size};
    return synchronous || !pinned ? submit_and_wait(stream, &work) : work_submit(stream, &work);
}

/* From pageable memory, it waits for earlier work but not for the copy itself. */
CUresult cuMemcpyHtoD_v2(CUdeviceptr target, const void *source, size_t size)
{
    ENTER(IN_CONTEXT);
    struct stream *legacy;
    TRY(stream_find(NULL, &legacy));
    TRY(submit_and_wait(legacy, &(struct work){0}));
    TRY(context_check_current());
    return upload(target, source, size, NULL, true);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr target, const void *source, size_t size, CUstream stream)
{
    ENTER(IN_CONTEXT);
    return upload(target, source, size, stream, false);
}

CUresult cuMemcpyDtoH_v2(void *target, CUdeviceptr source, size_t size)
{
    ENTER(IN_CONTEXT);
    return download(target, source, size, NULL, true);
}

CUresult cuMemcpyDtoHAsync_v2(void *target, CUdeviceptr source, size_t size, CUstream stream)
{
    ENTER(IN_CONTEXT);
    return download(target, source, size, stream, false);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream handle)
{
    ENTER(IN_CONTEXT);
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    if (!size)
        return CUDA_SUCCESS;
    REQUIRE(!ranges_overlap(target, size, source, size));
    void *from, *to;
    TRY(device_resolve(source, size, stream->object.gpu, READ, &from));
    TRY(device_resolve(target, size, stream->object.gpu, WRITE, &to));
    struct work work = {.run = run_copy, .slow = true, .target = to, .source = from, .size = size};
    return work_submit(stream, &work);
}

static CUresult fill(CUdeviceptr target, struct work work, CUstream handle)
{
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    if (!work.size)
        return CUDA_SUCCESS;
    work.slow = true;
    TRY(device_resolve(target, work.size, stream->object.gpu, WRITE, &work.target));
    return work_submit(stream, &work);
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t size, CUstream stream)
{
    ENTER(IN_CONTEXT);
    return fill(target, (struct work){.run = run_fill, .size = size, .value = value}, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr target, unsigned value, size_t count, CUstream stream)
{
    ENTER(IN_CONTEXT);
    REQUIRE(target % sizeof value == 0 && count <= SIZE_MAX / sizeof value);
    struct work work = {.run = run_fill_words, .size = count * sizeof value, .value = value};
    return fill(target, work, stream);
}
