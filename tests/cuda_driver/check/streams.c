/* The order of queued work, events, and graph capture. */
#include "tests/cuda_driver/check/support.h"

#include <dlfcn.h>
#include <pthread.h>

#define GLOBAL CU_STREAM_CAPTURE_MODE_GLOBAL
#define THREAD_LOCAL CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
#define RELAXED CU_STREAM_CAPTURE_MODE_RELAXED

/* Looked up, since cuda.h may be older than it. */
static CUresult record_context(CUcontext context, CUevent event)
{
    CUresult (*record)(CUcontext, CUevent) = dlsym(RTLD_DEFAULT, "cuCtxRecordEvent");
    return record(context, event);
}

/* Without a delay, the stream would run the fill before it let the waiting thread go on. */
TEST(work_waits_out_the_delay)
{
    set("STANDIN_DELAY_US", "3600000000");
    open_device(0);
    CUevent before = new_event(), after = new_event();
    sem_t *gate = hold(NULL);
    OK(cuEventRecord(before, NULL));
    OK(cuMemsetD8Async(new_memory(1), 0, 1, NULL));
    OK(cuEventRecord(after, NULL));
    sem_post(gate);
    OK(cuEventSynchronize(before));
    GIVES(NOT_READY, cuEventQuery(after));
}

TEST(a_synchronous_pageable_upload_returns_before_its_bytes_arrive)
{
    set("STANDIN_DELAY_US", "3600000000");
    open_device(0);
    OK(cuMemcpyHtoD(new_memory(1), "", 1));
    GIVES(NOT_READY, cuStreamQuery(NULL));
}

TEST(a_stream_keeps_its_order_and_outlives_its_handle)
{
    open_device(0);
    CUdeviceptr address = new_memory(20);
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    sem_t *gate = hold(stream);
    for (int i = 0; i < 20; i++)
        OK(cuMemsetD8Async(address + i, i, 20 - i, stream));
    OK(cuStreamDestroy(stream));
    BREAKS("handle", INVALID_HANDLE, cuStreamSynchronize(stream));
    BREAKS("handle", INVALID_HANDLE, cuStreamDestroy(CU_STREAM_LEGACY));
    sem_post(gate);
    OK(cuCtxSynchronize());
    uint8_t bytes[20];
    OK(cuMemcpyDtoH(bytes, address, 20));
    for (int i = 0; i < 20; i++)
        ck_assert_int_eq(bytes[i], i);
}

enum {
    LEGACY,
    PER_THREAD,
    BLOCKING,
    NON_BLOCKING,
    TYPES
};

static CUstream stream_of_type(int type)
{
    if (type == LEGACY || type == PER_THREAD)
        return type == LEGACY ? CU_STREAM_LEGACY : CU_STREAM_PER_THREAD;
    return new_stream(type == BLOCKING ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING);
}

/* Rows: the stream that is held. Columns: whether later work on this one waits for it. */
static const bool waits[TYPES][TYPES] = {
    [LEGACY] = {true, true, true, false},
    [PER_THREAD] = {true, true, false, false},
    [BLOCKING] = {true, false, false, false},
    [NON_BLOCKING] = {false, false, false, false},
};

TEST_EACH(default_streams_synchronise_implicitly, TYPES *TYPES)
{
    open_device(0);
    CUdeviceptr address = new_memory(2);
    CUstream first = stream_of_type(_i / TYPES), second = stream_of_type(_i % TYPES);
    fill(address, 0, 2);
    sem_t *gate = hold(first);
    OK(cuMemsetD8Async(address, 1, 1, first));
    OK(cuMemcpyDtoDAsync(address + 1, address, 1, second));
    bool ordered = waits[_i / TYPES][_i % TYPES];
    if (!ordered)
        OK(cuStreamSynchronize(second));
    for (int i = 0; i < 3; i++) /* each takes a delay, in which the copy would have run */
        ck_assert_int_eq(peek(address), 0);
    ck_assert_int_eq(cuStreamQuery(second), ordered ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS);
    sem_post(gate);
    OK(cuCtxSynchronize());
    ck_assert_int_eq(peek(address + 1), ordered);
}

static void *query_own_stream(void *context)
{
    OK(cuCtxSetCurrent(context));
    OK(cuStreamQuery(CU_STREAM_PER_THREAD));
    return NULL;
}

TEST(default_streams_belong_to_a_thread_and_a_context)
{
    CUcontext context = open_device(0);
    hold(CU_STREAM_PER_THREAD);
    GIVES(NOT_READY, cuStreamQuery(NULL));
    on_another_thread(query_own_stream, context);
    open_device(1);
    fill(new_memory(1), 0, 1);
    OK(cuCtxSynchronize());
}

TEST(a_wait_is_for_what_the_event_held_at_the_time)
{
    open_device(0);
    CUdeviceptr address = new_memory(2);
    CUstream producer = stream_of_type(NON_BLOCKING), consumer = stream_of_type(NON_BLOCKING);
    CUevent event = new_event();
    OK(cuEventQuery(event));
    sem_t *gate = hold(producer);
    OK(cuMemsetD8Async(address, 0, 1, producer));
    OK(cuEventRecord(event, producer));
    hold(producer);
    OK(cuStreamWaitEvent(consumer, event, 0));
    OK(cuMemcpyDtoDAsync(address + 1, address, 1, consumer));
    OK(cuEventRecord(event, NULL));
    OK(cuEventSynchronize(event));
    OK(cuEventDestroy(event));
    BREAKS("handle", INVALID_HANDLE, cuEventQuery(event));
    for (int i = 0; i < 3; i++)
        ck_assert_int_ne(peek(address), 0);
    GIVES(NOT_READY, cuStreamQuery(consumer));
    sem_post(gate);
    OK(cuStreamSynchronize(consumer));
    ck_assert_int_eq(peek(address + 1), 0);
}

TEST(a_context_fence_covers_every_stream_but_no_later_work)
{
    CUcontext context = open_device(0);
    CUstream stream = stream_of_type(NON_BLOCKING);
    CUevent whole = new_event(), legacy = new_event();
    sem_t *gate = hold(stream);
    OK(record_context(context, whole));
    OK(cuEventRecord(legacy, NULL));
    hold(stream);
    OK(cuEventSynchronize(legacy));
    GIVES(NOT_READY, cuEventQuery(whole));
    sem_post(gate);
    OK(cuEventSynchronize(whole));
    CUcontext other = open_device(1);
    BREAKS("context", INVALID_HANDLE, record_context(other, whole));
    BREAKS("context", INVALID_HANDLE, cuEventRecord(whole, NULL));
}

TEST(an_older_version_refuses_the_context_fence)
{
    set("STANDIN_VERSION", "12040");
    CUcontext context = open_device(0);
    GIVES(NOT_SUPPORTED, record_context(context, new_event()));
}

static void call_the_driver(void *result)
{
    *(CUresult *)result = cuCtxSynchronize();
}

TEST(a_host_function_may_not_call_the_driver)
{
    open_device(0);
    CUresult result = CUDA_SUCCESS;
    OK(cuLaunchHostFunc(NULL, call_the_driver, &result));
    OK(cuStreamSynchronize(NULL));
    BREAKS("host-function", NOT_PERMITTED, result);
}

static void *round_trips(void *context)
{
    OK(cuCtxSetCurrent(context));
    CUstream stream = stream_of_type(BLOCKING);
    for (int round = 0; round < 20; round++) {
        CUdeviceptr address = new_memory(100);
        uint8_t *pinned = new_pinned(100, round), result[100];
        OK(cuMemcpyHtoDAsync(address, pinned, 100, stream));
        OK(cuMemcpyDtoH(result, address, 100));
        ck_assert_mem_eq(result, pinned, 100);
        OK(cuMemFreeHost(pinned));
        OK(cuMemFree(address));
    }
    OK(cuStreamDestroy(stream));
    return NULL;
}

TEST(threads_share_a_context)
{
    CUcontext context = open_device(0);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, round_trips, context), 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    OK(cuDevicePrimaryCtxRelease(0));
}

static void assert_capture_ends(CUstream stream, bool valid)
{
    CUstreamCaptureStatus status;
    CUgraph graph;
    OK(cuStreamIsCapturing(stream, &status));
    ck_assert_int_eq(status, valid ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                   : CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    ck_assert_int_eq(cuStreamEndCapture(stream, &graph),
                     valid ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    if (valid)
        OK(cuGraphDestroy(graph));
    OK(cuStreamSynchronize(stream));
}

TEST(captured_work_does_not_run)
{
    open_device(0);
    CUdeviceptr address = new_memory(1);
    CUstream stream = stream_of_type(BLOCKING);
    CUstreamCaptureStatus status;
    BREAKS("capture", STREAM_CAPTURE_UNSUPPORTED, cuStreamBeginCapture(NULL, GLOBAL));
    BREAKS("capture", ILLEGAL_STATE, cuStreamEndCapture(stream, &(CUgraph){0}));
    OK(cuStreamBeginCapture(stream, GLOBAL));
    BREAKS("capture", ILLEGAL_STATE, cuStreamBeginCapture(stream, GLOBAL));
    OK(cuMemsetD8Async(address, 0, 1, stream));
    GIVES(STREAM_CAPTURE_IMPLICIT, cuStreamIsCapturing(NULL, &status));
    assert_capture_ends(stream, true);
    ck_assert_int_ne(peek(address), 0);
}

TEST_EACH(some_calls_break_even_a_relaxed_capture, 7)
{
    CUcontext context = open_device(0);
    CUstream stream = stream_of_type(BLOCKING);
    CUevent event = new_event();
    OK(cuEventRecord(event, stream));
    OK(cuStreamBeginCapture(stream, RELAXED));
    if (_i == 0) {
        BREAKS("capture", STREAM_CAPTURE_UNSUPPORTED, record_context(context, event));
    } else if (_i == 1) {
        BREAKS("capture", STREAM_CAPTURE_UNSUPPORTED, cuCtxSynchronize());
    } else if (_i == 2) {
        BREAKS("capture", STREAM_CAPTURE_UNSUPPORTED, cuStreamSynchronize(stream));
    } else if (_i == 3) {
        BREAKS("capture", STREAM_CAPTURE_UNSUPPORTED, cuStreamQuery(stream));
    } else if (_i == 4) {
        BREAKS("capture", STREAM_CAPTURE_IMPLICIT, cuEventRecord(event, NULL));
    } else if (_i == 5) {
        BREAKS("capture", STREAM_CAPTURE_ISOLATION, cuStreamWaitEvent(stream, event, 0));
    } else {
        OK(cuEventRecord(event, stream));
        BREAKS("capture", CAPTURED_EVENT, cuEventQuery(event));
    }
    GIVES(STREAM_CAPTURE_INVALIDATED, cuEventRecord(event, stream));
    assert_capture_ends(stream, false);
}

TEST(a_fence_on_another_gpu_leaves_a_capture_alone)
{
    open_device(0);
    CUstream stream = stream_of_type(BLOCKING);
    OK(cuStreamBeginCapture(stream, GLOBAL));
    CUcontext other = open_device(1);
    OK(record_context(other, new_event()));
    assert_capture_ends(stream, true);
}

static const struct unsafe_case {
    CUstreamCaptureMode capture, caller;
    bool other_thread, allowed;
} unsafe_cases[] = {
    {GLOBAL, GLOBAL, false, false},       {GLOBAL, GLOBAL, true, false},
    {GLOBAL, THREAD_LOCAL, false, false}, {GLOBAL, THREAD_LOCAL, true, true},
    {GLOBAL, RELAXED, false, true},       {THREAD_LOCAL, GLOBAL, false, false},
    {THREAD_LOCAL, GLOBAL, true, true},   {RELAXED, GLOBAL, false, true},
};

static CUevent idle_event;

static void *query_event(void *data)
{
    const struct unsafe_case *wanted = data;
    OK(cuThreadExchangeStreamCaptureMode(&(CUstreamCaptureMode){wanted->caller}));
    if (wanted->allowed)
        OK(cuEventQuery(idle_event));
    else
        BREAKS("capture", STREAM_CAPTURE_UNSUPPORTED, cuEventQuery(idle_event));
    return NULL;
}

TEST_EACH(modes_decide_who_may_make_unsafe_calls, sizeof unsafe_cases / sizeof *unsafe_cases)
{
    struct unsafe_case wanted = unsafe_cases[_i];
    open_device(0);
    CUstream stream = stream_of_type(NON_BLOCKING);
    idle_event = new_event();
    OK(cuStreamBeginCapture(stream, wanted.capture));
    if (wanted.other_thread)
        on_another_thread(query_event, &wanted);
    else
        query_event(&wanted);
    assert_capture_ends(stream, wanted.allowed);
}

static void *end_capture(void *stream)
{
    open_device(0);
    BREAKS("capture", STREAM_CAPTURE_WRONG_THREAD, cuStreamEndCapture(stream, &(CUgraph){0}));
    return NULL;
}

TEST(a_capture_ends_on_its_own_thread)
{
    open_device(0);
    CUstream stream = stream_of_type(NON_BLOCKING);
    OK(cuStreamBeginCapture(stream, GLOBAL));
    on_another_thread(end_capture, stream);
    assert_capture_ends(stream, false);
}
