#include "daemon/pipeline/offload/trial.h"

#include "daemon/pipeline/offload/trial_images.h"
#include "daemon/pipeline/offload/trial_plans.h"

#define SAMPLES (2 * TRIAL_IMAGES)
#define MOST_OUTPUTS 3
#define SCRATCH (4 * MIB)

struct trial {
    const struct engine *engine;
    const struct trial_runner *runner;
    struct budget budget;
    struct allowance allowance;
    struct arena arena;
    struct trial_image images[TRIAL_IMAGES];
    struct note notes[TRIAL_IMAGES];
    struct plan plan;
};

static struct decoder decoder_of(struct trial *trial, unsigned image)
{
    return (struct decoder){.data = trial->images[image].data,
                            .size = trial->images[image].size,
                            .note = trial->notes[image],
                            .arena = &trial->arena,
                            .dsp = &trial->engine->dsp,
                            .jpeg = &trial->engine->jpeg};
}

/* Their indexes stay in the arena. */
static int make_images(struct trial *trial, struct error *err)
{
    for (unsigned i = 0; i < TRIAL_IMAGES; i++) {
        if (trial_image_make(&trial->images[i], i, err) < 0)
            return -1;
        struct decoder decoder = decoder_of(trial, i);
        int result = decoder_open(&decoder, err);
        trial->notes[i] = decoder.note;
        decoder_close(&decoder);
        if (result < 0)
            return -1;
    }
    return 0;
}

static int make_sample(struct trial *trial, uint32_t i, const struct pieces *pieces,
                       struct error *err)
{
    struct arena_mark mark = trial->arena.top;
    struct decoder decoder = decoder_of(trial, i % TRIAL_IMAGES);
    int result = decoder_open(&decoder, err);
    if (result == 0) {
        struct canvas canvas;
        canvas_init(&canvas, &decoder, false);
        canvas.pieces = pieces;
        result = plan_run(&trial->plan, &canvas, 0, &(struct draws){.position = i}, err);
    }
    decoder_close(&decoder);
    arena_rewind(&trial->arena, mark);
    if (result == 0 && pieces->ingredient && !pieces->script)
        mixing_arrive(pieces->ingredient, &trial->engine->dsp);
    return result;
}

/* On the CPU if there is no program. */
static int make_batch(struct trial *trial, uint8_t *slot, struct program *program,
                      struct error *err)
{
    const struct plan *plan = &trial->plan;
    struct order order = {.stride = 1};
    AUTO_MIXING struct mixing *mixing = NULL;
    if (plan->mixer.pairing &&
        !(mixing = mixing_new(&plan->mixer, &trial->allowance, &order, 0, SAMPLES, err)))
        return -1;
    for (uint32_t i = 0; i < SAMPLES; i++) {
        struct piece of[MOST_OUTPUTS] = {0};
        struct pieces pieces = {&plan->outputs, &trial->allowance, of, mixing_begin(mixing, i, of),
                                program ? &program->scripts[i] : NULL};
        pieces_aim(&pieces, slot, i, SAMPLES);
        if (make_sample(trial, i, &pieces, err) < 0)
            return -1;
    }
    if (program)
        plan_end_program(plan, program, mixing);
    return 0;
}

static int compare(struct trial *trial, const char *name, struct error *err)
{
    const struct plan *plan = &trial->plan;
    size_t size = outputs_bytes(&plan->outputs, SAMPLES), room = round_up(size, TENSOR_ALIGNMENT);
    struct program_sizes sizes = program_sizes(plan->needs, SAMPLES, SCRATCH, MAX_GPU_UPLOAD);
    uint8_t *expected = arena_alloc(&trial->arena, 2 * room + sizes.upload, err);
    if (!expected)
        return -1;
    uint8_t *found = expected + room;
    AUTO_FREE struct program *program = program_new(plan->needs, sizes, SAMPLES, found + room);
    if (!program)
        return error_no_memory(err);
    if (make_batch(trial, expected, NULL, err) < 0 || make_batch(trial, found, program, err) < 0)
        return -1;
    for (size_t i = 0; i < size; i++)
        found[i] = ~expected[i]; /* so that every byte has to be written */
    int stale = trial->runner->run(trial->runner, program, found, size, err);
    if (stale < 0)
        return -1;
    if (stale || memcmp(found, expected, size) != 0)
        return error_set(err, ERROR_UNSUPPORTED, "it gives other bytes than the CPU in %s", name);
    return 0;
}

static int try_plans(struct trial *trial, struct error *err)
{
    struct arena_mark mark = trial->arena.top;
    for (unsigned i = 0; i < TRIAL_PLANS; i++) {
        const char *name = trial_plan_init(&trial->plan, i, trial->engine->cpu, err);
        int result = name ? compare(trial, name, err) : -1;
        plan_clear(&trial->plan);
        arena_rewind(&trial->arena, mark);
        if (result < 0)
            return -1;
    }
    return 0;
}

int trial_run(const struct engine *engine, const struct trial_runner *runner, struct error *err)
{
    AUTO_FREE struct trial *trial = calloc(1, sizeof(*trial));
    if (!trial)
        return error_no_memory(err);
    trial->engine = engine;
    trial->runner = runner;
    budget_init(&trial->budget, 4 * ARENA_STANDING);
    allowance_init(&trial->allowance, &trial->budget);
    int result = arena_init(&trial->arena, &trial->budget, ARENA_STANDING, err)
                     ?: make_images(trial, err) ?: try_plans(trial, err);
    arena_clear(&trial->arena);
    for (unsigned i = 0; i < TRIAL_IMAGES; i++)
        free(trial->images[i].data);
    return result < 0 ? error_context(err, "the card failed the check of the kernels") : 0;
}
