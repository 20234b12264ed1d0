#include "daemon/gpu/program.h"

#include <assert.h>
#include <string.h>

/* Photos are cropped to a few times their views, and seldom to more than 500 x 375. A JPEG is
 * seldom over an eighth of what it is decoded into. */
#define SCRATCH_PER_PIXEL 20
#define SCRATCH_PER_PHOTO MIB
#define SCRATCH_PER_PIXEL_AFTER 8
#define SCRATCH_PER_UPLOAD 8
#define LEAST_SCRATCH (32 * MIB)

struct script_task {
    enum stage stage;
    uint32_t command, blocks;
};

static uint64_t aligned(uint64_t size)
{
    return round_up(size, GPU_ALIGNMENT);
}

uint32_t program_store(unsigned view)
{
    return GPU_ALIGNMENT + view * aligned(sizeof(struct gpu_store));
}

/* The image before the views, and each view, has a task for a stage and for each resize's taps. */
static unsigned most_tasks(struct program_needs needs)
{
    return (needs.views + 1) * (STAGE_COUNT + (STAGE_FINISH - STAGE_RENDER) / 2);
}

static uint64_t reserve_size(struct program_needs needs)
{
    uint64_t view = aligned(sizeof(struct gpu_finish)) +
                    aligned(needs.patches * sizeof(struct gpu_patch)) + GPU_ALIGNMENT;
    return aligned(3 * needs.pixels) + needs.views * view;
}

uint64_t program_usual_scratch(struct program_needs needs, uint32_t samples)
{
    uint64_t each = MIN(SCRATCH_PER_PIXEL * needs.pixels,
                        SCRATCH_PER_PHOTO + SCRATCH_PER_PIXEL_AFTER * needs.pixels);
    return MAX(samples * each, LEAST_SCRATCH);
}

struct program_sizes program_sizes(struct program_needs needs, uint32_t samples, uint64_t scratch,
                                   uint64_t most_upload)
{
    scratch = aligned(scratch);
    uint64_t each = reserve_size(needs) + aligned(most_tasks(needs) * sizeof(struct gpu_task));
    uint64_t least = program_store(needs.views) + samples * each;
    uint64_t pool = MIN(scratch / SCRATCH_PER_UPLOAD, most_upload - MIN(least, most_upload));
    pool -= pool % GPU_ALIGNMENT;
    return (struct program_sizes){least + pool, scratch, pool};
}

struct program *program_new(struct program_needs needs, struct program_sizes sizes,
                            uint32_t samples, uint8_t *staging)
{
    size_t each = sizeof(struct script) + most_tasks(needs) * sizeof(struct script_task);
    struct program *program = malloc(sizeof(*program) + samples * each);
    if (!program)
        return NULL;
    *program = (struct program){.staging = staging,
                                .needs = needs,
                                .sizes = sizes,
                                .uploaded = program_store(needs.views),
                                .count = samples};
    struct script_task *tasks = (struct script_task *)(program->scripts + samples);
    for (uint32_t i = 0; i < samples; i++, tasks += most_tasks(needs))
        program->scripts[i] = (struct script){.program = program, .tasks = tasks};
    return program;
}

void script_begin(struct script *script, enum route route)
{
    script->route = route;
    script->full = false;
    script->task_count = script->finish = script->reserve_used = script->unread.size = 0;
}

static uint32_t take_of_reserve(struct script *script, uint64_t size)
{
    struct program *program = script->program;
    if (!script->reserve)
        script->reserve = atomic_fetch_add(&program->uploaded, reserve_size(program->needs));
    assert(script->reserve_used + size <= reserve_size(program->needs));
    script->reserve_used += size;
    return script->reserve + script->reserve_used - size;
}

/* What was used before, or -1. */
static int64_t claim(struct script *script, _Atomic uint64_t *used, uint64_t size, uint64_t limit)
{
    for (uint64_t before = *used; !script->full && size <= limit - before;)
        if (atomic_compare_exchange_weak(used, &before, before + size))
            return (int64_t)before;
    script->program->refusals += !script->full;
    script->full = true;
    return -1;
}

uint32_t script_upload(struct script *script, uint64_t size)
{
    struct program *program = script->program;
    size = aligned(size);
    if (script->route == ROUTE_NO_ROOM)
        return take_of_reserve(script, size);
    if (claim(script, &program->pool_used, size, program->sizes.pool) < 0)
        return 0;
    return atomic_fetch_add(&program->uploaded, size);
}

uint32_t script_upload_decoded(struct script *script, uint64_t size)
{
    return aligned(size) <= reserve_size(script->program->needs)
               ? take_of_reserve(script, aligned(size))
               : script_upload(script, size);
}

uint32_t script_copy(struct script *script, const void *data, uint64_t size)
{
    uint32_t place = script_upload(script, size);
    if (place)
        memcpy(program_at(script->program, place), data, size);
    return place;
}

uint32_t script_scratch(struct script *script, uint64_t size)
{
    struct program *program = script->program;
    int64_t start = claim(script, &program->scratch_used, aligned(size), program->sizes.scratch);
    return start < 0 ? 0 : program->sizes.upload + start;
}

void script_add_task(struct script *script, enum stage stage, uint32_t command, uint32_t blocks)
{
    assert(script->task_count < most_tasks(script->program->needs));
    script->tasks[script->task_count++] = (struct script_task){stage, command, blocks};
}

static enum gpu_kernel kernel_of(enum stage stage)
{
    static const enum gpu_kernel first[] = {KERNEL_weigh, KERNEL_decode, KERNEL_convert};
    if (stage < STAGE_RENDER)
        return first[stage];
    if (stage == STAGE_FINISH)
        return KERNEL_finish;
    return (stage - STAGE_RENDER) % 2 ? KERNEL_adjust : KERNEL_render;
}

void program_end(struct program *program)
{
    uint32_t counts[STAGE_COUNT] = {0};
    struct script *end = program->scripts + program->count;
    for (struct script *script = program->scripts; script < end; script++)
        for (unsigned i = 0; i < script->task_count; i++)
            counts[script->tasks[i].stage]++;
    for (enum stage stage = 0; stage < STAGE_COUNT; stage++) {
        program->launches[stage] = (struct launch){kernel_of(stage), program->uploaded, 0, 0};
        program->uploaded += counts[stage] * sizeof(struct gpu_task);
    }
    for (struct script *script = program->scripts; script < end; script++)
        for (struct script_task *at = script->tasks; at < script->tasks + script->task_count;
             at++) {
            struct launch *launch = &program->launches[at->stage];
            struct gpu_task *tasks = program_at(program, launch->tasks);
            tasks[launch->count++] = (struct gpu_task){at->command, launch->blocks};
            launch->blocks += at->blocks;
        }
    memset(program_at(program, GPU_STALE_FLAG), 0, GPU_ALIGNMENT);
}
