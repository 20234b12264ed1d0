/* RandomApply: all of its steps or none, by one draw. */
#include "daemon/pipeline/sequence.h"
#include "proto/ops/structure.pb-c.h"

struct random_apply {
    struct sequence steps;
    double p;
};

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct random_apply *random = op;
    const Pb__RandomApply *given = message;
    if (OP_PROBABILITY(&random->p, given, 0.5, err) < 0)
        return -1;
    if (random->p == 1)
        return sequence_prepare(&random->steps, given->transforms, given->n_transforms, outlook,
                                err);
    struct outlook applied = *outlook;
    applied.by_chance = true;
    if (sequence_prepare(&random->steps, given->transforms, given->n_transforms, &applied, err) < 0)
        return -1;
    return random->p == 0 ? 0 : outlook_merge(outlook, &applied, err);
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct random_apply *random = op;
    return draw_chance(draws, random->p) ? sequence_apply(&random->steps, canvas, draws, err) : 0;
}

static void clear(void *op)
{
    sequence_clear(&((struct random_apply *)op)->steps);
}

OPERATION(pb__random_apply, .size = sizeof(struct random_apply), .random = true,
          .after_normalize = true, .on_gpu = true, .prepare = prepare, .apply = apply,
          .clear = clear);
