/* One block runs at a time, and one of its threads, until that ends or has to wait. Threads that
 * can go on are shuffled onto a stack, so a warp gets as far ahead of the others as it may. A
 * thread keeps a fiber only while it waits, so threads that never do are plain calls on one fiber.
 */
#include "tests/cuda_driver/executor/executor.h"

#include "tests/cuda_driver/executor/fiber.h"
#include "tests/cuda_driver/executor/simt.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WARP = 32,
    MAX_THREADS = 1024,
    MAX_SHARED = 48 << 10,
};

struct site {
    const char *file;
    int line;
};

struct thread {
    struct fiber *fiber; /* NULL until it starts */

    /* Its latest warp operation. */
    struct site site;
    uint32_t mask, source, value, result;
};

/* All that a launch needs. It is kept for later ones, with its fibers. */
struct processor {
    struct simt_place place; /* first, so that simt_place points to the processor */
    const struct kernel_launch *launch;
    struct findings *findings;
    uint64_t random;
    int skipped_line;
    unsigned *block_order;

    unsigned ready_count, ended, at_barrier;
    struct site barrier;
    uint32_t waiting_lanes[MAX_THREADS / WARP];
    uint16_t ready[MAX_THREADS];
    struct thread threads[MAX_THREADS];

    unsigned fiber_count, idle_count;
    struct fiber host, *running, *idle[MAX_THREADS], fibers[MAX_THREADS];

    uint64_t garbage[MAX_SHARED / sizeof(uint64_t) * 2];
    struct processor *next;
    bool busy;
};

SIMT_LOCAL const struct simt_place *simt_place;

static pthread_mutex_t processors_lock = PTHREAD_MUTEX_INITIALIZER;
static struct processor *processors;

static _Noreturn void give_up(const char *problem)
{
    fprintf(stderr, "CUDA stand-in: %s\n", problem);
    _Exit(70);
}

/* SplitMix64. */
static uint64_t draw(uint64_t *state)
{
    uint64_t value = *state += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

static unsigned draw_below(struct processor *p, unsigned limit)
{
    p->random = p->random * 6364136223846793005 + 1442695040888963407; /* Knuth's, for speed */
    return (p->random >> 32) * limit >> 32;
}

/* Adds an item to a shuffled list of `count`. */
static void shuffle_in(struct processor *p, uint16_t *list, unsigned count, unsigned item)
{
    unsigned place = draw_below(p, count + 1);
    list[count] = list[place];
    list[place] = item;
}

static const char *file_name(struct site site)
{
    const char *slash = strrchr(site.file, '/');
    return slash ? slash + 1 : site.file;
}

static bool same_site(struct site a, struct site b)
{
    return a.line == b.line && (a.file == b.file || strcmp(a.file, b.file) == 0);
}

static void switch_to(struct processor *p, struct fiber *fiber)
{
    struct fiber *from = p->running;
    p->running = fiber;
    if (fiber != from)
        fiber_switch(from, fiber);
}

/* Ends the launch. If a thread calls it, it does not return. */
__attribute__((format(printf, 3, 4))) static void broken(struct processor *p, const char *rule,
                                                         const char *format, ...)
{
    char text[160];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    p->findings->rule = rule;
    snprintf(p->findings->detail, sizeof p->findings->detail, "%s, block %u: %s",
             p->launch->kernel->name, p->place.block.x, text);
    switch_to(p, &p->host);
}

static void run_threads(void *processor);

static struct fiber *idle_fiber(struct processor *p)
{
    if (p->idle_count)
        return p->idle[--p->idle_count];
    struct fiber *fiber = &p->fibers[p->fiber_count];
    if (!fiber_create(fiber, p->fiber_count++, run_threads, p))
        give_up("cannot map a stack for a kernel's thread");
    return fiber;
}

/* Lets a ready thread run, or else returns to the host. */
static void pass_on(struct processor *p)
{
    if (!p->ready_count) {
        switch_to(p, &p->host);
        return;
    }
    p->place.thread.x = p->ready[--p->ready_count];
    struct thread *thread = &p->threads[p->place.thread.x];
    if (!thread->fiber)
        thread->fiber = idle_fiber(p);
    switch_to(p, thread->fiber);
}

/* An idle fiber may wake up on another thread, so this must not use simt_place. */
static void run_threads(void *processor)
{
    for (struct processor *p = processor;;) {
        const struct kernel_launch *launch = p->launch;
        launch->kernel->function(launch->memory, launch->slot, launch->tasks, launch->count);
        p->threads[p->place.thread.x].fiber = NULL;
        p->ended++;
        p->idle[p->idle_count++] = p->running;
        pass_on(p);
    }
}

/* Every other time or so, warps are kept together. Otherwise none could ever pass a warp operation
 * before nearly all other threads had started. */
static void make_all_ready(struct processor *p)
{
    unsigned count = p->place.threads.x;
    unsigned group = count % WARP == 0 && draw_below(p, 2) ? WARP : count;
    uint16_t groups[MAX_THREADS / WARP] = {0};
    for (unsigned i = 0; i < count / group; i++)
        shuffle_in(p, groups, i, i);
    for (unsigned i = 0; i < count / group; i++)
        for (unsigned member = 0; member < group; member++)
            shuffle_in(p, &p->ready[i * group], member, groups[i] * group + member);
    p->ready_count = count;
    p->at_barrier = 0;
}

static bool is_skipped(struct processor *p, struct site site)
{
    if (site.line != p->skipped_line)
        return false;
    const char *name = file_name(site), *wanted = p->launch->skip_barrier;
    size_t length = strlen(name);
    bool skipped = strncmp(name, wanted, length) == 0 && wanted[length] == ':';
    p->findings->skipped += skipped;
    return skipped;
}

void simt_barrier(const char *file, int line)
{
    struct processor *p = (struct processor *)simt_place;
    struct site site = {file, line};
    if (is_skipped(p, site))
        return;
    if (!p->at_barrier)
        p->barrier = site;
    else if (!same_site(site, p->barrier))
        broken(p, "barrier", "thread %u waits at %s:%d, and others at %s:%d", p->place.thread.x,
               file_name(site), line, file_name(p->barrier), p->barrier.line);
    if (++p->at_barrier == p->place.threads.x)
        make_all_ready(p);
    pass_on(p);
}

/* As in PTX, only five bits of the operand count, and a lane beyond the warp means one's own. */
static unsigned source_lane(enum simt_operation operation, unsigned lane, unsigned operand)
{
    operand %= WARP;
    unsigned source = operation == SIMT_FROM   ? operand
                      : operation == SIMT_UP   ? lane - operand
                      : operation == SIMT_DOWN ? lane + operand
                                               : lane ^ operand;
    return source < WARP ? source : lane;
}

static void release_lanes(struct processor *p, unsigned warp, const struct thread *last)
{
    struct thread *lanes = &p->threads[warp * WARP];
    unsigned count = 0;
    for (uint32_t left = last->mask; left; left &= left - 1) {
        unsigned lane = __builtin_ctz(left);
        struct thread *thread = &lanes[lane];
        if (thread->mask != last->mask || !same_site(thread->site, last->site))
            broken(p, "warp", "warp %u waits at %s:%d with mask %#x, and at %s:%d with %#x", warp,
                   file_name(last->site), last->site.line, last->mask, file_name(thread->site),
                   thread->site.line, thread->mask);
        thread->result = lanes[thread->source].value;
        shuffle_in(p, &p->ready[p->ready_count], count++, warp * WARP + lane);
    }
    p->ready_count += count;
    p->waiting_lanes[warp] &= ~last->mask;
}

uint32_t simt_warp(enum simt_operation operation, uint32_t mask, uint32_t value, unsigned operand,
                   const char *file, int line)
{
    struct processor *p = (struct processor *)simt_place;
    struct site site = {file, line};
    if (operation == SIMT_SYNC && is_skipped(p, site))
        return 0;
    unsigned number = p->place.thread.x, warp = number / WARP, lane = number % WARP;
    unsigned source = source_lane(operation, lane, operand);
    if (!(mask >> lane & mask >> source & 1))
        broken(p, "warp", "lane %u reads lane %u at %s:%d, but the mask is %#x", lane, source,
               file_name(site), line, mask);
    struct thread *thread = &p->threads[number];
    *thread = (struct thread){p->running, site, mask, source, value, 0};
    p->waiting_lanes[warp] |= 1U << lane;
    if ((p->waiting_lanes[warp] & mask) == mask)
        release_lanes(p, warp, thread);
    pass_on(p);
    return thread->result;
}

static void spoil_shared(struct processor *p)
{
    if (p->place.shared)
        memcpy(p->place.shared, (char *)p->garbage + draw_below(p, MAX_SHARED),
               p->place.shared_size);
}

void *simt_allocate_shared(size_t size, size_t alignment)
{
    struct processor *p = (struct processor *)simt_place;
    if (p->place.shared)
        broken(p, "shared-memory", "it is declared twice");
    if (size > MAX_SHARED)
        broken(p, "shared-memory", "%zu bytes are more than %d", size, MAX_SHARED);
    if (posix_memalign(&p->place.shared, alignment < 16 ? 16 : alignment, size))
        give_up("cannot allocate a kernel's shared memory");
    p->place.shared_size = size;
    spoil_shared(p);
    return p->place.shared;
}

/* No thread can go on, and some have not ended. */
static void explain_deadlock(struct processor *p)
{
    for (unsigned warp = 0; warp * WARP < p->place.threads.x; warp++) {
        uint32_t lanes = p->waiting_lanes[warp];
        if (!lanes)
            continue;
        const struct thread *thread = &p->threads[warp * WARP + __builtin_ctz(lanes)];
        broken(p, "warp", "lanes %#x of warp %u never reach %s:%d", thread->mask & ~lanes, warp,
               file_name(thread->site), thread->site.line);
        return;
    }
    broken(p, "barrier", "%u of %u threads never reach %s:%d", p->ended, p->place.threads.x,
           file_name(p->barrier), p->barrier.line);
}

static void run_block(struct processor *p, unsigned block)
{
    p->place.block.x = block;
    p->ended = 0;
    spoil_shared(p);
    make_all_ready(p);
    pass_on(p);
    if (!p->findings->rule && p->ended < p->place.threads.x)
        explain_deadlock(p);
}

static void run_grid(struct processor *p)
{
    unsigned blocks = p->place.blocks.x;
    unsigned *order = p->block_order = malloc(blocks * sizeof *order);
    if (!order)
        give_up("cannot allocate the order of a kernel's blocks");
    for (unsigned i = 0; i < blocks; i++)
        order[i] = i;
    for (unsigned left = blocks; left && !p->findings->rule; left--) {
        unsigned *chosen = &order[draw_below(p, left)];
        run_block(p, *chosen);
        *chosen = order[left - 1];
    }
    free(order);
    free(p->place.shared);
}

/* After a broken rule, they are still in the middle of the kernel. */
static void abandon_threads(struct processor *p)
{
    while (p->fiber_count)
        fiber_destroy(&p->fibers[--p->fiber_count]);
    p->idle_count = 0;
    memset(p->threads, 0, sizeof p->threads);
    memset(p->waiting_lanes, 0, sizeof p->waiting_lanes);
}

static struct processor *new_processor(void)
{
    struct processor *p = calloc(1, sizeof *p);
    if (!p)
        give_up("cannot allocate the state of a kernel's threads");
    for (size_t i = 0; i < sizeof p->garbage / sizeof *p->garbage; i++)
        p->garbage[i] = draw(&p->random);
    p->running = &p->host;
    p->next = processors;
    return processors = p;
}

static struct processor *take_processor(void)
{
    pthread_mutex_lock(&processors_lock);
    struct processor *p = processors;
    while (p && p->busy)
        p = p->next;
    if (!p)
        p = new_processor();
    p->busy = true;
    pthread_mutex_unlock(&processors_lock);
    return p;
}

static void return_processor(struct processor *p)
{
    pthread_mutex_lock(&processors_lock);
    p->busy = false;
    pthread_mutex_unlock(&processors_lock);
}

/* 0 unless it is FILE:LINE. */
static int barrier_line(const char *text)
{
    size_t length = strcspn(text, ":/,");
    if (!length || text[length] != ':')
        return 0;
    char *end;
    long line = strtol(text + length + 1, &end, 10);
    return !*end && line > 0 && line <= INT32_MAX ? (int)line : 0;
}

bool is_barrier_name(const char *text)
{
    return barrier_line(text);
}

bool execute_launch(const struct kernel_launch *launch, struct findings *findings)
{
    *findings = (struct findings){0};
    const char *skip = launch->skip_barrier ? launch->skip_barrier : "";
    if (*skip && !is_barrier_name(skip))
        give_up("the barrier to skip must be given as FILE:LINE, without a folder");
    struct processor *p = take_processor();
    p->place = (struct simt_place){.threads = {launch->threads}, .blocks = {launch->blocks}};
    p->launch = launch;
    p->findings = findings;
    p->random = draw(&(uint64_t){launch->seed});
    p->skipped_line = barrier_line(skip);
    simt_place = &p->place;
    unsigned threads = launch->kernel->threads;
    if (!launch->blocks || launch->threads != threads || threads > MAX_THREADS)
        broken(p, "launch", "%u blocks of %u threads; it needs at least one, of %u", launch->blocks,
               launch->threads, threads);
    else
        run_grid(p);
    if (findings->rule)
        abandon_threads(p);
    return_processor(p);
    return !findings->rule;
}

bool execute_kernel(enum gpu_kernel kernel, unsigned blocks, uint8_t *memory, uint8_t *slot,
                    uint32_t tasks, uint32_t count, struct findings *findings)
{
    static _Atomic uint64_t launches;
    const char *text = getenv("STANDIN_SEED");
    uint64_t seed = text ? strtoull(text, NULL, 10) : 0;
    struct kernel_launch launch = {
        .kernel = &kernel_codes[kernel],
        .blocks = blocks,
        .threads = kernel_codes[kernel].threads,
        .memory = memory,
        .slot = slot,
        .tasks = tasks,
        .count = count,
        .seed = draw(&seed) + launches++,
        .skip_barrier = getenv("STANDIN_SKIP_BARRIER"),
    };
    return execute_launch(&launch, findings);
}
