/* Kernels on streams. One runs on its stream's thread, and without the driver's lock. */
#include "tests/cuda_driver/memory.h"
#include "tests/cuda_driver/module.h"
#include "tests/cuda_driver/stream.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A launch's staging. Its work has the slot's allocation as target, and the other as source. */
struct queued_launch {
    struct kernel_launch launch;
    char skip_barrier[sizeof counters->fault];
};

/* Each running kernel reads it. Never wait for the driver's lock while holding it. */
static pthread_rwlock_t running = PTHREAD_RWLOCK_INITIALIZER;

void kernels_wait(void)
{
    pthread_rwlock_wrlock(&running);
    pthread_rwlock_unlock(&running);
}

static void report_findings(const struct work *work, const struct findings *findings)
{
    const struct queued_launch *queued = work->staging;
    counters[COUNT_SKIPPED_BARRIERS].value += (int64_t)findings->skipped;
    if (findings->skipped)
        report("injected", "skip-barrier", work->creator, "%s in %s", queued->skip_barrier,
               queued->launch.kernel->name);
    if (!findings->rule)
        return;
    report("violation", findings->rule, work->creator, "%s", findings->detail);
    if (!driver.sticky)
        driver.sticky = CUDA_ERROR_LAUNCH_FAILED;
}

static void run_kernel(struct work *work)
{
    struct findings findings;
    pthread_rwlock_rdlock(&running);
    pthread_mutex_unlock(&driver.lock);
    execute_launch(&((struct queued_launch *)work->staging)->launch, &findings);
    pthread_rwlock_unlock(&running);
    pthread_mutex_lock(&driver.lock);
    report_findings(work, &findings);
}

static uint8_t *snapshot(const void *memory, size_t size)
{
    return size ? memcpy(must_allocate(size), memory, size) : NULL;
}

/* Flips the middle one of the bytes that have changed, and never back to what it was. */
static bool flip_a_change(uint8_t *now, const uint8_t *before, size_t size)
{
    size_t changes = 0;
    for (size_t i = 0; i < size; i++)
        changes += now[i] != before[i];
    for (size_t i = 0, left = changes / 2; changes && i < size; i++) {
        if (now[i] != before[i] && !left--) {
            now[i] ^= (now[i] ^ 0x40) == before[i] ? 0x20 : 0x40;
            return true;
        }
    }
    return false;
}

/* It keeps the lock and runs alone, so that every change is its own. */
static void run_and_corrupt(struct work *work)
{
    const struct queued_launch *queued = work->staging;
    kernels_wait();
    uint8_t *slot = snapshot(work->target, work->size);
    uint8_t *memory = snapshot(work->source, work->source_size);
    struct findings findings;
    execute_launch(&queued->launch, &findings);
    if (flip_a_change(work->target, slot, work->size) ||
        flip_a_change((void *)work->source, memory, work->source_size))
        report("injected", "corrupt", work->creator, "a byte from %s", queued->launch.kernel->name);
    free(slot);
    free(memory);
    report_findings(work, &findings);
}

/* A null pointer is fine, for a kernel that does not use it. */
static CUresult resolve(const void *parameter, uint8_t **pointer, void **whole, size_t *size)
{
    CUdeviceptr address;
    memcpy(&address, parameter, sizeof address);
    if (!address)
        return CUDA_SUCCESS;
    CUdeviceptr start = device_extent(address, size);
    TRY(device_resolve(start, *size, current_gpu(), CU_MEM_ACCESS_FLAGS_PROT_READWRITE, whole));
    *pointer = (uint8_t *)*whole + (address - start);
    return CUDA_SUCCESS;
}

static CUresult read_parameters(void **parameters, struct kernel_launch *launch, struct work *work)
{
    REQUIRE(parameters && parameters[0] && parameters[1] && parameters[2] && parameters[3]);
    void *memory = NULL;
    TRY(resolve(parameters[0], &launch->memory, &memory, &work->source_size));
    TRY(resolve(parameters[1], &launch->slot, &work->target, &work->size));
    work->source = memory;
    memcpy(&launch->tasks, parameters[2], sizeof launch->tasks);
    memcpy(&launch->count, parameters[3], sizeof launch->count);
    return CUDA_SUCCESS;
}

static CUresult submit(struct stream *stream, const struct kernel_launch *launch, struct work *work)
{
    static uint64_t launches;
    struct queued_launch *queued = work->staging = must_allocate(sizeof *queued);
    queued->launch = *launch;
    queued->launch.seed = scramble(driver.settings.seed) + launches++;
    queued->launch.skip_barrier = queued->skip_barrier;
    const char *skip = counters[COUNT_SKIPPED_BARRIERS].fault;
    if (__atomic_load_n(skip, __ATOMIC_ACQUIRE))
        memcpy(queued->skip_barrier, skip, sizeof queued->skip_barrier - 1);

    struct counter *counter = &kernel_counters[launch->kernel - kernel_codes];
    counter->value++;
    work->run = counter_is_due(counter) ? run_and_corrupt : run_kernel;
    return work_submit(stream, work);
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z,
                        unsigned shared_size, CUstream handle, void **parameters, void **extra)
{
    ENTER(IN_CONTEXT);
    struct work work = {.slow = true};
    struct kernel_launch launch = {.blocks = blocks, .threads = threads};
    struct stream *stream;
    TRY(function_find(function, &work.module, &launch.kernel));
    TRY(stream_find(handle, &stream));
    if (stream->object.gpu != current_gpu())
        return violation(CUDA_ERROR_INVALID_HANDLE, "context", "the stream is another context's");
    if (!blocks || blocks > INT32_MAX || blocks_y != 1 || blocks_z != 1 ||
        threads != launch.kernel->threads || threads_y != 1 || threads_z != 1)
        return violation(CUDA_ERROR_INVALID_VALUE, "launch",
                         "%ux%ux%u blocks of %ux%ux%u threads; %s needs a row of blocks of %u",
                         blocks, blocks_y, blocks_z, threads, threads_y, threads_z,
                         launch.kernel->name, launch.kernel->threads);
    if (shared_size || extra)
        return violation(CUDA_ERROR_INVALID_VALUE, "unmodelled", "dynamic shared memory, or extra");
    TRY(read_parameters(parameters, &launch, &work));
    return submit(stream, &launch, &work);
}
