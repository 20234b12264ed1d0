/* RandomOrder: all of its steps, in the order of one draw_permutation(). */
#include "daemon/pipeline/sequence.h"
#include "proto/ops/structure.pb-c.h"

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    const Pb__RandomOrder *given = message;
    return sequence_prepare_unordered(op, given->transforms, given->n_transforms, outlook, err);
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct sequence *steps = op;
    int *order = arena_alloc(canvas->arena, steps->count * sizeof(*order), err);
    if (!order)
        return -1;
    draw_permutation(draws, order, (int)steps->count);
    for (size_t i = 0; i < steps->count; i++)
        if (step_apply(&steps->steps[order[i]], canvas, draws, err) < 0)
            return -1;
    return 0;
}

static void clear(void *op)
{
    sequence_clear(op);
}

OPERATION(pb__random_order, .size = sizeof(struct sequence), .random = true,
          .after_normalize = true, .on_gpu = true, .prepare = prepare, .apply = apply,
          .clear = clear);
