/* The list of unfinished work, and the threads that run it. */
#include "tests/cuda_driver/stream.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

static struct work *queue;
static uint64_t last_ticket;

struct work *work_next(const struct work *previous)
{
    return previous ? previous->next : queue;
}

struct fence fence_stream(const struct stream *stream)
{
    return (struct fence){stream->object.gpu, stream->object.id, last_ticket};
}

struct fence fence_context(int gpu)
{
    return (struct fence){gpu, 0, last_ticket};
}

bool fence_is_done(struct fence fence)
{
    for (struct work *work = queue; work && work->place.ticket <= fence.ticket; work = work->next)
        if (work->place.gpu == fence.gpu && (!fence.stream || work->place.stream == fence.stream))
            return false;
    return true;
}

CUresult fence_wait(struct fence fence)
{
    while (!fence_is_done(fence))
        pthread_cond_wait(&driver.progress, &driver.lock);
    return driver.sticky;
}

static struct work *first_on(uint64_t stream)
{
    struct work *work = queue;
    while (work && work->place.stream != stream)
        work = work->next;
    return work;
}

/* In one context, the legacy stream waits for all blocking streams, and they wait for it. */
static bool is_ready(const struct work *work)
{
    for (const struct work *earlier = queue; earlier != work; earlier = earlier->next) {
        bool ordered = (work->type == LEGACY && earlier->type == BLOCKING) ||
                       (work->type == BLOCKING && earlier->type == LEGACY);
        if (ordered && earlier->place.gpu == work->place.gpu)
            return false;
    }
    return fence_is_done(work->after);
}

static void pause_unlocked(uint64_t microseconds)
{
    struct timespec left = {(time_t)(microseconds / 1000000),
                            (long)(microseconds % 1000000 * 1000)};
    pthread_mutex_unlock(&driver.lock);
    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
    pthread_mutex_lock(&driver.lock);
}

static void finish(struct work *work)
{
    struct work **link = &queue;
    while (*link != work)
        link = &(*link)->next;
    *link = work->next;
    counters[COUNT_QUEUED].value--;
    free(work->staging);
    free(work);
    pthread_cond_broadcast(&driver.progress);
}

/* After a sticky error, work is dropped: the memory that it names may be gone. */
static bool is_running(void)
{
    return !driver.sticky && !driver.exiting;
}

static void *run_stream(void *first)
{
    pthread_mutex_lock(&driver.lock);
    uint64_t stream = ((struct work *)first)->place.stream;
    int64_t counted = 0;
    for (struct work *work; (work = first_on(stream));) {
        while (!is_ready(work))
            pthread_cond_wait(&driver.progress, &driver.lock);
        if (work->delay_us && is_running())
            pause_unlocked(work->delay_us);
        if (work->run && is_running())
            work->run(work);
        int64_t used = thread_time();
        counters[COUNT_CPU_TIME].value += used - counted;
        counted = used;
        finish(work);
    }
    pthread_mutex_unlock(&driver.lock);
    return NULL;
}

/* The thread takes none of the program's signals. */
static void start_thread(struct work *first)
{
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    pthread_t thread;
    errno = pthread_create(&thread, NULL, run_stream, first);
    if (errno)
        die("cannot start a stream's thread: %m");
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* From the setting to twice that. */
static uint64_t draw_delay(struct stream *stream)
{
    stream->random = scramble(stream->random);
    return driver.settings.delay_us + stream->random % (driver.settings.delay_us + 1);
}

CUresult work_submit(struct stream *stream, const struct work *description)
{
    CUresult result = capture_check_submit(stream);
    if (result || is_capturing(stream)) {
        free(description->staging);
        return result;
    }
    struct work *work = must_allocate(sizeof *work);
    *work = *description;
    last_ticket++;
    work->place = fence_stream(stream);
    work->type = stream->type;
    work->creator = call_name();
    work->delay_us = work->slow ? draw_delay(stream) : 0;

    struct work **link = &queue;
    while (*link)
        link = &(*link)->next;
    *link = work;
    counters[COUNT_QUEUED].value++;
    if (first_on(stream->object.id) == work)
        start_thread(work);
    return CUDA_SUCCESS;
}

static bool uses(const struct work *work, uintptr_t memory, size_t size)
{
    size_t source_size = work->source_size ? work->source_size : work->size;
    return (work->source && ranges_overlap((uintptr_t)work->source, source_size, memory, size)) ||
           (work->target && ranges_overlap((uintptr_t)work->target, work->size, memory, size));
}

void work_check_unused(const void *memory, size_t size)
{
    for (const struct work *work = queue; work && !driver.sticky; work = work->next)
        if (uses(work, (uintptr_t)memory, size))
            driver.sticky = violation(CUDA_ERROR_ILLEGAL_ADDRESS, "in-use",
                                      "a queued %s still needs the memory", work->creator);
    if (driver.sticky)
        kernels_wait();
}
