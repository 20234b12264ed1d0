/* timm's AutoAugment: one list of ops. Draws which, and then what each of its ops draws. */
#include "daemon/pipeline/ops/timm/augment_op.h"

struct auto_augment {
    struct augment_ops lists[MAX_AUGMENT_OPS];
    size_t count;
};

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct auto_augment *augment = op;
    const Timm__AutoAugment *given = message;
    size_t total = 0;
    for (size_t i = 0; i < given->n_policy; i++)
        total += given->policy[i]->n_ops;
    if (op_within("the number of sub-policies", given->n_policy, 1, MAX_AUGMENT_OPS, err) < 0 ||
        op_within("the number of ops", total, 0, MAX_AUGMENT_OPS, err) < 0)
        return -1;
    augment->count = given->n_policy;
    for (size_t i = 0; i < augment->count; i++)
        if (augment_ops_prepare(&augment->lists[i], given->policy[i]->ops, given->policy[i]->n_ops,
                                outlook, err) < 0)
            return -1;
    return 0;
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct auto_augment *augment = op;
    const struct augment_ops *list = &augment->lists[draw_below(draws, augment->count)];
    for (size_t i = 0; i < list->count; i++)
        if (augment_op_apply(&list->of[i], canvas, draws, err) < 0)
            return -1;
    return 0;
}

static void clear(void *op)
{
    struct auto_augment *augment = op;
    for (size_t i = 0; i < augment->count; i++)
        free(augment->lists[i].of);
}

OPERATION(timm__auto_augment, .size = sizeof(struct auto_augment), .random = true, .on_gpu = true,
          .prepare = prepare, .apply = apply, .clear = clear);
