/* timm's RandAugment: several ops. For each, draws which, and then what that op draws. */
#include <float.h>

#include "daemon/pipeline/ops/timm/augment_op.h"

#define MAX_LAYERS 64

struct rand_augment {
    struct augment_ops ops;
    int layers;
    bool weighted;
    double weights[MAX_AUGMENT_OPS];
};

static int read_weights(struct rand_augment *augment, const Timm__RandAugment *given,
                        struct error *err)
{
    if (given->n_choice_weights != given->n_ops)
        return error_set(err, ERROR_ARGUMENT, "choice_weights has %zu weights for %zu ops",
                         given->n_choice_weights, given->n_ops);
    int possible = 0;
    for (size_t i = 0; i < given->n_ops; i++) {
        augment->weights[i] = given->choice_weights[i];
        if (op_within("choice_weights", augment->weights[i], 0, FLT_MAX, err) < 0)
            return -1;
        possible += augment->weights[i] > 0;
    }
    if (possible < augment->layers)
        return error_set(err, ERROR_ARGUMENT, "num_layers is %d, and only %d ops have any weight",
                         augment->layers, possible);
    return 0;
}

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct rand_augment *augment = op;
    const Timm__RandAugment *given = message;
    augment->layers = given->count_case ? given->num_layers : 2;
    augment->weighted = given->n_choice_weights;
    if (given->n_ops == 0)
        return error_set(err, ERROR_ARGUMENT, "it needs an op to choose");
    if (op_within("num_layers", augment->layers, 0, MAX_LAYERS, err) < 0 ||
        augment_ops_prepare(&augment->ops, given->ops, given->n_ops, outlook, err) < 0)
        return -1;
    return augment->weighted ? read_weights(augment, given, err) : 0;
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct rand_augment *augment = op;
    size_t count = augment->ops.count;
    double left[MAX_AUGMENT_OPS];
    memcpy(left, augment->weights, count * sizeof(double));
    for (int i = 0; i < augment->layers; i++) {
        size_t chosen =
            augment->weighted ? draw_weighted(draws, left, count) : draw_below(draws, count);
        left[chosen] = 0;
        if (augment_op_apply(&augment->ops.of[chosen], canvas, draws, err) < 0)
            return -1;
    }
    return 0;
}

static void clear(void *op)
{
    free(((struct rand_augment *)op)->ops.of);
}

OPERATION(timm__rand_augment, .size = sizeof(struct rand_augment), .random = true, .on_gpu = true,
          .prepare = prepare, .apply = apply, .clear = clear);
