/* RandomGrayscale, RandomInvert, RandomPosterize, RandomSolarize, RandomAdjustSharpness,
 * RandomAutocontrast and RandomEqualize: one draw each. Grayscale makes none. */
#include <float.h>

#include "daemon/pipeline/ops/color/adjust.h"
#include "proto/ops/color.pb-c.h"

/* It has one of the two functions. */
struct by_chance {
    struct adjuster adjuster;
    double p, argument;
    int (*plain)(const struct adjuster *, struct canvas *, struct error *);
    int (*with_argument)(const struct adjuster *, struct canvas *, double, struct error *);
};

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct by_chance *step = op;
    if (!draw_chance(draws, step->p))
        return 0;
    return step->plain ? step->plain(&step->adjuster, canvas, err)
                       : step->with_argument(&step->adjuster, canvas, step->argument, err);
}

#define BY_CHANCE(name, preparer)                                                     \
    OPERATION(name, .size = sizeof(struct by_chance), .random = true, .on_gpu = true, \
              .prepare = (preparer), .apply = apply)

/* Returns where the probability goes. */
static double *set_up(void *op, struct by_chance chosen, const struct outlook *outlook, bool tensor)
{
    struct by_chance *step = op;
    *step = chosen;
    adjuster_init(&step->adjuster, outlook, tensor);
    return &step->p;
}

static int prepare_random_gray(void *op, const void *message, struct outlook *outlook,
                               struct error *err)
{
    const Pb__RandomGrayscale *given = message;
    struct by_chance step = {.plain = adjust_grayscale};
    return OP_PROBABILITY(set_up(op, step, outlook, given->tensor), given, 0.1, err);
}
BY_CHANCE(pb__random_grayscale, prepare_random_gray);

static int prepare_invert(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    const Pb__RandomInvert *given = message;
    struct by_chance step = {.plain = adjust_invert};
    return OP_PROBABILITY(set_up(op, step, outlook, false), given, 0.5, err);
}
BY_CHANCE(pb__random_invert, prepare_invert);

static int prepare_autocontrast(void *op, const void *message, struct outlook *outlook,
                                struct error *err)
{
    const Pb__RandomAutocontrast *given = message;
    struct by_chance step = {.plain = adjust_autocontrast};
    return OP_PROBABILITY(set_up(op, step, outlook, given->tensor), given, 0.5, err);
}
BY_CHANCE(pb__random_autocontrast, prepare_autocontrast);

static int prepare_equalize(void *op, const void *message, struct outlook *outlook,
                            struct error *err)
{
    const Pb__RandomEqualize *given = message;
    struct by_chance step = {.plain = adjust_equalize};
    return OP_PROBABILITY(set_up(op, step, outlook, false), given, 0.5, err);
}
BY_CHANCE(pb__random_equalize, prepare_equalize);

static int posterize(const struct adjuster *adjuster, struct canvas *canvas, double bits,
                     struct error *err)
{
    return adjust_posterize(adjuster, canvas, (int)bits, err);
}

static int prepare_posterize(void *op, const void *message, struct outlook *outlook,
                             struct error *err)
{
    const Pb__RandomPosterize *given = message;
    struct by_chance step = {.with_argument = posterize, .argument = given->bits};
    if (op_within("bits", step.argument, 0, 8, err) < 0)
        return -1;
    return OP_PROBABILITY(set_up(op, step, outlook, false), given, 0.5, err);
}
BY_CHANCE(pb__random_posterize, prepare_posterize);

static int prepare_solarize(void *op, const void *message, struct outlook *outlook,
                            struct error *err)
{
    const Pb__RandomSolarize *given = message;
    struct by_chance step = {.with_argument = adjust_solarize, .argument = given->threshold};
    if (op_within("threshold", step.argument, -DBL_MAX, DBL_MAX, err) < 0)
        return -1;
    return OP_PROBABILITY(set_up(op, step, outlook, false), given, 0.5, err);
}
BY_CHANCE(pb__random_solarize, prepare_solarize);

static int prepare_sharpness(void *op, const void *message, struct outlook *outlook,
                             struct error *err)
{
    const Pb__RandomAdjustSharpness *given = message;
    struct by_chance step = {.with_argument = adjust_sharpness,
                             .argument = given->sharpness_factor};
    if (op_within("sharpness_factor", step.argument, 0, MAX_FACTOR, err) < 0)
        return -1;
    return OP_PROBABILITY(set_up(op, step, outlook, given->tensor), given, 0.5, err);
}
BY_CHANCE(pb__random_adjust_sharpness, prepare_sharpness);

static int prepare_gray(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    const Pb__Grayscale *given = message;
    int channels = given->channels_case ? given->num_output_channels : 1;
    if (channels != 1 && channels != 3)
        return error_set(err, ERROR_ARGUMENT, "num_output_channels must be 1 or 3, not %d",
                         channels);
    adjuster_init(op, outlook, given->tensor);
    outlook->gray = channels == 1;
    return 0;
}

static int apply_gray(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    (void)draws;
    return adjust_grayscale(op, canvas, err);
}

OPERATION(pb__grayscale, .size = sizeof(struct adjuster), .on_gpu = true, .prepare = prepare_gray,
          .apply = apply_gray);
