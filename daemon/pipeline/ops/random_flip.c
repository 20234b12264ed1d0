/* RandomHorizontalFlip and RandomVerticalFlip: one draw each. */
#include "daemon/pipeline/ops/op.h"
#include "proto/ops/geometry.pb-c.h"

struct flip {
    double p;
    bool horizontal;
};

static int prepare_across(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    (void)outlook;
    struct flip *flip = op;
    flip->horizontal = true;
    return OP_PROBABILITY(&flip->p, (const Pb__RandomHorizontalFlip *)message, 0.5, err);
}

static int prepare_down(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    (void)outlook;
    struct flip *flip = op;
    return OP_PROBABILITY(&flip->p, (const Pb__RandomVerticalFlip *)message, 0.5, err);
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    (void)err;
    const struct flip *flip = op;
    if (draw_chance(draws, flip->p))
        canvas_flip(canvas, flip->horizontal);
    return 0;
}

OPERATION(pb__random_horizontal_flip, .size = sizeof(struct flip), .random = true,
          .after_normalize = true, .on_gpu = true, .prepare = prepare_across, .apply = apply);
OPERATION(pb__random_vertical_flip, .size = sizeof(struct flip), .random = true,
          .after_normalize = true, .on_gpu = true, .prepare = prepare_down, .apply = apply);
