/* Compose: steps as one. And Views, which is another such step in each view. */
#include "daemon/pipeline/sequence.h"
#include "proto/ops/structure.pb-c.h"

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    const Pb__Compose *given = message;
    return sequence_prepare(op, given->transforms, given->n_transforms, outlook, err);
}

static int prepare_view(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    const Pb__Views *given = message;
    return sequence_prepare(op, &given->transforms[outlook->view], 1, outlook, err);
}

static struct fan fan_out(const void *message)
{
    return (struct fan){.views = ((const Pb__Views *)message)->n_transforms};
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    return sequence_apply(op, canvas, draws, err);
}

static void clear(void *op)
{
    sequence_clear(op);
}

OPERATION(pb__compose, .size = sizeof(struct sequence), .after_normalize = true, .on_gpu = true,
          .prepare = prepare, .apply = apply, .clear = clear);
OPERATION(pb__views, .size = sizeof(struct sequence), .after_normalize = true, .on_gpu = true,
          .prepare = prepare_view, .apply = apply, .clear = clear, .fan_out = fan_out);
