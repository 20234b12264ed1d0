#include "daemon/pipeline/batch.h"

#include <inttypes.h>

#define MAX_REPLACEMENTS 64
#define MAX_BAD_PER_GOOD 9
#define LEAST_BAD_TO_JUDGE 100

static struct sample_path path_of(const struct source *source, uint64_t index)
{
    return listing_path(&source->listing, source->root.path, index);
}

static void give_up(struct batch *batch, uint32_t i, const struct error *err)
{
    if ((batch->outcomes[i].failure = malloc(sizeof(*err))))
        *batch->outcomes[i].failure = *err;
}

/* Only the batch's other samples are known to lie in its bucket, so they come first. */
static int choose_replacement(const struct batch *batch, uint32_t i, struct sample *sample,
                              unsigned attempt)
{
    uint32_t count = batch->work.count;
    if (!batch->source->plan.outputs.bucketed || attempt + 1 >= count) {
        sample->index = order_replacement(batch->order, batch->first + i, attempt);
        return 0;
    }
    int64_t index =
        order_index(batch->order, batch->first + (i + 1 + attempt) % count, &sample->error);
    if (index < 0)
        return -1;
    sample->index = index;
    return 0;
}

static int replace(struct batch *batch, uint32_t i, struct sample *sample, unsigned attempt)
{
    struct outcome *outcome = &batch->outcomes[i];
    outcome->bad_reads++;
    if (attempt == 0) {
        outcome->bad_index = sample->index;
        if (!(outcome->bad_cause = strdup(sample->error.message)))
            return error_no_memory(&sample->error);
    }
    if (attempt == MAX_REPLACEMENTS) {
        sample->index = outcome->bad_index;
        return error_set(&sample->error, ERROR_DATASET,
                         "%s; %d files drawn to replace it were bad too, so nearly all must be",
                         outcome->bad_cause, MAX_REPLACEMENTS);
    }
    return choose_replacement(batch, i, sample, attempt);
}

/* A bad file is always replaced. The client decides whether it is an error. */
static int mend(struct batch *batch, struct worker *worker, uint32_t i, struct sample *sample)
{
    for (unsigned attempt = 0;; attempt++) {
        sample_retry(batch->source, worker, sample);
        if (sample->error.code == ERROR_NONE)
            return 0;
        if (sample->error.code != ERROR_SAMPLE || replace(batch, i, sample, attempt) < 0)
            return -1;
        samples_load(batch->source, worker, sample, 1);
    }
}

static int conclude(struct batch *batch, struct worker *worker, uint32_t i, struct sample *sample)
{
    int result = mend(batch, worker, i, sample);
    if (result < 0) {
        error_prepend(&sample->error, "%s", path_of(batch->source, sample->index).text);
        give_up(batch, i, &sample->error);
    }
    batch->outcomes[i].narrowed = sample->error.code == ERROR_NONE && sample->narrowed;
    batch->indices[i] = (int64_t)sample->index;
    batch->labels[i] = batch->source->listing.labels[sample->index];
    batch->valid[i] =
        !batch->outcomes[i].bad_cause && !order_is_padding(batch->order, batch->first + i);
    return result;
}

static int begin(struct batch *batch, uint32_t i, struct sample *sample)
{
    const struct order *order = batch->order;
    const struct outputs *outputs = &batch->source->plan.outputs;
    int64_t index = order_index(order, batch->first + i, &sample->error);
    if (index < 0)
        return -1;
    *sample = (struct sample){.index = index};
    sample->draws = (struct draws){.seed = order->seed,
                                   .position = order_position(order, batch->first + i),
                                   .epoch = order->epoch};
    sample->pieces = batch->outcomes[i].pieces;
    sample->ingredient = mixing_begin(batch->mixing, i, sample->pieces);
    sample->script = batch->program ? &batch->program->scripts[i] : NULL;
    if (outputs_fixed(outputs))
        pieces_aim(&(struct pieces){.outputs = outputs, .of = sample->pieces},
                   batch->memory->host.data, i, batch->work.count);
    return 0;
}

static void run_job(struct work *work, struct worker *worker, uint32_t first, uint32_t count)
{
    struct batch *batch = CONTAINER_OF(work, struct batch, work);
    struct sample samples[MAX_JOB_SIZE];
    uint32_t doomed_after = batch->doomed_after;
    if (doomed_after && first >= doomed_after)
        return;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t place = mixing_place(batch->mixing, first + i);
        if (begin(batch, place, &samples[i]) < 0) {
            give_up(batch, place, &samples[i].error);
            batch->doomed_after = first + count;
            return;
        }
    }
    stages_begin_job();
    samples_load(batch->source, worker, samples, count);
    for (uint32_t i = 0; i < count; i++)
        if (conclude(batch, worker, mixing_place(batch->mixing, first + i), &samples[i]) < 0)
            batch->doomed_after = first + count;
    stages_end_job(batch->source->stages);
}

static int check_stackable(const struct batch *batch, unsigned k, struct error *err)
{
    const struct source *source = batch->source;
    const struct shape *usual = &batch->outcomes[0].pieces[k].shape;
    int side = source->plan.outputs.of[k].height_side;
    for (uint32_t i = 1; i < batch->work.count; i++) {
        const struct shape *shape = &batch->outcomes[i].pieces[k].shape;
        if (memcmp(shape->sides, usual->sides, sizeof(usual->sides)) != 0)
            return error_set(
                err, ERROR_ARGUMENT,
                "the samples of a batch differ in size: %s gives %d x %d, and %s gives "
                "%d x %d; end the transform with a crop or a resize to one size",
                path_of(source, batch->indices[0]).text, (int)usual->sides[side + 1],
                (int)usual->sides[side], path_of(source, batch->indices[i]).text,
                (int)shape->sides[side + 1], (int)shape->sides[side]);
    }
    return 0;
}

/* Places pieces whose sizes only the samples could tell, and returns the bytes that they take. */
static int64_t lay_out(struct batch *batch, struct error *err)
{
    const struct outputs *outputs = &batch->source->plan.outputs;
    uint64_t end = 0;
    for (unsigned k = 0; k < outputs->count; k++) {
        const struct output *output = &outputs->of[k];
        if (output->form == OUTPUT_STACKED && check_stackable(batch, k, err) < 0)
            return -1;
        for (uint32_t i = 0; i < batch->work.count && output->form != OUTPUT_SMALL; i++) {
            struct piece *piece = &batch->outcomes[i].pieces[k];
            bool begins_tensor = i == 0 || output->form == OUTPUT_RAGGED;
            piece->offset = round_up(end, begins_tensor ? TENSOR_ALIGNMENT : 1);
            end = piece->offset + piece_bytes(output, &piece->shape);
        }
    }
    return (int64_t)end;
}

static void move_into_slot(struct batch *batch, struct piece *piece, const struct output *output)
{
    if (output->form == OUTPUT_SMALL)
        return;
    memcpy((uint8_t *)batch->memory->host.data + piece->offset, piece->data,
           piece_bytes(output, &piece->shape));
    piece_free(piece, &batch->source->user->memory);
}

static int collate(struct batch *batch, struct error *err)
{
    const struct source *source = batch->source;
    int64_t bytes = lay_out(batch, err);
    if (bytes < 0)
        return -1;
    if (!batch->memory || batch->memory->host.size < (uint64_t)bytes) {
        slot_memory_free(TAKE(batch->memory), true);
        /* Slots that were given up a moment ago may not have come back to the budget yet. */
        unsigned retries = 0;
        while (!(batch->memory = slot_memory_new(&source->user->memory, bytes, err))) {
            if (retries == MAX_RETRIES)
                return -1;
            usleep(pause_before(retries++)); /* the job has ended, so no core is held */
        }
        err->code = ERROR_NONE;
    }
    batch->bytes = bytes;
    for (uint32_t i = 0; i < batch->work.count; i++)
        for (unsigned k = 0; k < source->plan.outputs.count; k++)
            move_into_slot(batch, &batch->outcomes[i].pieces[k], &source->plan.outputs.of[k]);
    return 0;
}

/* Only jobs after a failed one are skipped, so the first failure is the same for any number of
 * threads. */
static int first_failure(const struct batch *batch, struct error *err)
{
    for (uint32_t k = 0; k < batch->work.count; k++) {
        const struct error *failure = batch->outcomes[mixing_place(batch->mixing, k)].failure;
        if (failure) {
            *err = *failure;
            return -1;
        }
    }
    return error_no_memory(err);
}

static void upload(struct batch *batch)
{
    const struct source *source = batch->source;
    struct upload *upload = &batch->upload;
    if (batch->program)
        plan_end_program(&source->plan, batch->program, batch->mixing);
    upload->ring = source->gpu;
    upload->slot = batch->slot;
    upload->slot_bytes = upload->slot_bytes ?: batch->memory->host.size;
    upload->staging = batch->memory;
    upload->bytes = batch->bytes;
    upload->program = batch->program;
    upload->error = &batch->error;
    upload->engine = source->engine;
    upload->letter = &batch->work.letter;
    batch->handed_at = clock_ns(CLOCK_MONOTONIC);
    gpu_ring_upload(upload);
}

static void finish(struct work *work)
{
    struct batch *batch = CONTAINER_OF(work, struct batch, work);
    if (batch->doomed_after)
        first_failure(batch, &batch->error);
    else if (!outputs_fixed(&batch->source->plan.outputs))
        collate(batch, &batch->error);
    if (batch->source->gpu && batch->error.code == ERROR_NONE)
        upload(batch);
    else
        mailbox_post(&batch->source->engine->mailbox, &work->letter);
}

struct batch *batch_new(const struct source *source, const struct order *order, uint64_t first,
                        uint32_t count, uint32_t job_size)
{
    unsigned outputs = source->plan.outputs.count;
    size_t per_sample = sizeof(struct outcome) + outputs * sizeof(struct piece) +
                        2 * sizeof(int64_t) + sizeof(uint8_t);
    struct batch *batch = calloc(1, sizeof(*batch) + count * per_sample);
    if (!batch)
        return NULL;
    batch->work =
        (struct work){.count = count, .job_size = job_size, .run = run_job, .finish = finish};
    batch->source = source;
    batch->order = order;
    batch->first = first;
    batch->outcomes = (struct outcome *)(batch + 1);
    batch->bytes = outputs_bytes(&source->plan.outputs, count);
    struct piece *pieces = (struct piece *)(batch->outcomes + count);
    for (uint32_t i = 0; i < count; i++, pieces += outputs)
        batch->outcomes[i].pieces = pieces;
    batch->labels = (int64_t *)pieces;
    batch->indices = batch->labels + count;
    batch->valid = (uint8_t *)(batch->indices + count);
    return batch;
}

void batch_count_files(struct batch *batch, struct file_counts *counts)
{
    const struct outcome *example = NULL;
    counts->good += batch->work.count;
    for (struct outcome *at = batch->outcomes; at < batch->outcomes + batch->work.count; at++) {
        counts->bad += at->bad_reads;
        example = example ?: at->bad_reads ? at : NULL;
    }
    if (example && counts->bad >= LEAST_BAD_TO_JUDGE &&
        counts->bad > MAX_BAD_PER_GOOD * counts->good)
        error_format(&batch->error, ERROR_DATASET, 0,
                     "nearly all files are bad: %" PRIu64 " of the last %" PRIu64
                     " reads failed, such as %s: %s",
                     counts->bad, counts->bad + counts->good,
                     path_of(batch->source, example->bad_index).text, example->bad_cause);
}

void batch_free(struct batch *batch)
{
    for (struct outcome *at = batch->outcomes; at < batch->outcomes + batch->work.count; at++) {
        for (unsigned k = 0; k < batch->source->plan.outputs.count; k++)
            piece_free(&at->pieces[k], &batch->source->user->memory);
        free(at->bad_cause);
        free(at->failure);
    }
    mixing_clear(&batch->mixing);
    free(batch->program);
    free(batch);
}
