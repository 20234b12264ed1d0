#include "daemon/pipeline/offload/compute.h"

#define WHOLE (100 * WHOLE_SHARE)
#define MOST_OWN_SCRATCH GIB /* that it takes without being told to */
#define RARE_REFUSALS 16     /* one sample in so many may find no room */

/* A stream needs a few slots, and is not alone. */
static uint64_t most_upload(const struct source *source)
{
    return MIN(allowance_at_best(&source->user->memory).limit / 4, MAX_GPU_UPLOAD);
}

static struct program_sizes sizes_of(const struct compute *compute, const struct source *source,
                                     uint32_t count)
{
    uint64_t wanted = MAX(program_usual_scratch(source->plan.needs, count), compute->grown_scratch);
    return program_sizes(source->plan.needs, count,
                         source->engine->gpu_scratch ?: MIN(wanted, MOST_OWN_SCRATCH),
                         most_upload(source));
}

void compute_begin(struct compute *compute, const struct source *source, uint32_t batch_size)
{
    if (compute->wanted == PB__COMPUTE__COMPUTE_CPU)
        return;
    if (!source->gpu)
        error_format(&compute->reason, ERROR_DEVICE, 0, "the daemon shares no memory with the GPU");
    else if (*source->plan.cpu_reason)
        error_format(&compute->reason, ERROR_UNSUPPORTED, 0, "%s", source->plan.cpu_reason);
    else if (sizes_of(compute, source, batch_size).pool == 0)
        error_format(&compute->reason, ERROR_MEMORY, 0,
                     "a batch needs over %.0f MiB of staging, which is all that it may have; use a "
                     "smaller batch_size, or start stokerd with a larger --memory",
                     in_mib(most_upload(source)));
}

void compute_begin_request(struct compute *compute)
{
    balance_pause(&compute->balance);
    if (compute->passing)
        compute->reason.code = ERROR_NONE;
    compute->passing = false;
}

bool compute_is_balanced(const struct compute *compute, const struct engine *engine)
{
    return compute->wanted == PB__COMPUTE__COMPUTE_AUTO && compute->reason.code == ERROR_NONE &&
           engine->gpu_share > 100;
}

static unsigned share_of(const struct compute *compute, const struct engine *engine)
{
    if (compute->wanted == PB__COMPUTE__COMPUTE_CPU || compute->reason.code != ERROR_NONE)
        return 0;
    if (compute->wanted == PB__COMPUTE__COMPUTE_GPU)
        return WHOLE;
    return engine->gpu_share <= 100 ? engine->gpu_share * WHOLE_SHARE
                                    : 100 * balance_share(&compute->balance);
}

double compute_share(const struct compute *compute, const struct engine *engine)
{
    return (double)share_of(compute, engine) / WHOLE_SHARE;
}

/* Streams have been promised slots of their batches' size, so larger ones leave room for those. */
static bool may_enlarge(struct allowance *allowance, uint64_t bytes)
{
    struct ring_memory rings = allowance_look(allowance);
    return bytes + rings.limit / 4 <= rings.room;
}

struct program_sizes compute_next(const struct compute *compute, const struct source *source,
                                  uint32_t count, uint64_t slot_bytes)
{
    if (compute->next_on_cpu || compute->credit + share_of(compute, source->engine) < WHOLE)
        return (struct program_sizes){0};
    struct program_sizes sizes = sizes_of(compute, source, count);
    bool fits = sizes.upload <= slot_bytes || may_enlarge(&source->user->memory, sizes.upload);
    return sizes.pool && fits ? sizes : (struct program_sizes){0};
}

/* Without memory for a program, the CPU makes the batch. */
void compute_assign(struct compute *compute, struct batch *batch, struct program_sizes sizes)
{
    unsigned share = share_of(compute, batch->source->engine);
    if (sizes.upload)
        batch->program = program_new(batch->source->plan.needs, sizes, batch->work.count,
                                     batch->memory->host.data);
    batch->upload.unasked = compute->wanted != PB__COMPUTE__COMPUTE_GPU;
    batch->upload.frees_scratch = share == 0;
    compute->credit = (compute->credit + share) % WHOLE;
    compute->next_on_cpu = false;
}

const char *compute_warning(const struct compute *compute)
{
    bool refused = compute->reason.code != ERROR_NONE;
    return refused && compute->wanted == PB__COMPUTE__COMPUTE_GPU ? compute->reason.message : NULL;
}

bool compute_accept(struct compute *compute, const struct batch *batch)
{
    const struct program *program = batch->program;
    if (!program)
        return true;
    if (batch->upload.refusal.code != ERROR_NONE) {
        compute->reason = batch->upload.refusal;
        compute->passing = compute->reason.code != ERROR_UNSUPPORTED;
    }
    if (batch->upload.refusal.code != ERROR_NONE || batch->upload.stale) {
        compute->remade++;
        compute->next_on_cpu = true;
        return false;
    }
    if (program->refusals * RARE_REFUSALS > program->count)
        compute->grown_scratch = MAX(compute->grown_scratch, 2 * program->sizes.scratch);
    compute->batches++;
    compute->uploaded_bytes += program->uploaded;
    for (uint32_t i = 0; i < program->count; i++)
        compute->samples[program->scripts[i].route]++;
    return true;
}
