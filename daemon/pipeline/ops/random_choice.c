/* RandomChoice: one of its steps, by one weighted draw. */
#include <float.h>

#include "daemon/pipeline/sequence.h"
#include "proto/ops/structure.pb-c.h"

struct random_choice {
    struct sequence steps;
    double *weights;
};

static int read_weights(struct random_choice *choice, const Pb__RandomChoice *given,
                        struct error *err)
{
    if (given->n_transforms == 0)
        return error_set(err, ERROR_ARGUMENT, "it needs a step to choose");
    if (given->n_p && given->n_p != given->n_transforms)
        return error_set(err, ERROR_ARGUMENT, "p has %zu weights for %zu steps", given->n_p,
                         given->n_transforms);
    if (!(choice->weights = calloc(given->n_transforms, sizeof(double))))
        return error_no_memory(err);
    double total = 0;
    for (size_t i = 0; i < given->n_transforms; i++) {
        total += choice->weights[i] = given->n_p ? given->p[i] : 1;
        if (op_within("p", choice->weights[i], 0, FLT_MAX, err) < 0)
            return -1;
    }
    return total > 0 ? 0 : error_set(err, ERROR_ARGUMENT, "p must not be all zeros");
}

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct random_choice *choice = op;
    const Pb__RandomChoice *given = message;
    if (read_weights(choice, given, err) < 0)
        return -1;
    return sequence_prepare_choices(&choice->steps, given->transforms, given->n_transforms, false,
                                    outlook, err);
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct random_choice *choice = op;
    size_t chosen = draw_weighted(draws, choice->weights, choice->steps.count);
    return step_apply(&choice->steps.steps[chosen], canvas, draws, err);
}

static void clear(void *op)
{
    struct random_choice *choice = op;
    sequence_clear(&choice->steps);
    free(choice->weights);
}

OPERATION(pb__random_choice, .size = sizeof(struct random_choice), .random = true,
          .after_normalize = true, .on_gpu = true, .prepare = prepare, .apply = apply,
          .clear = clear);
