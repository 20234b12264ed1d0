/* RandomHorizontalFlip and RandomVerticalFlip: one draw each. */
#include "daemon/pipeline/ops/op.h"

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    (void)outlook;
    const Pb__RandomFlip *given = message;
    double p = given->probability_case ? given->p : 0.5;
    if (!(p >= 0 && p <= 1))
        return error_set(err, ERROR_ARGUMENT, "p must be between 0 and 1, not %g", p);
    *(double *)op = p;
    return 0;
}

static int flip(const double *p, struct canvas *canvas, struct draws *draws, bool horizontal)
{
    if (draw_uniform(draws, 0, 1) < *p)
        canvas_flip(canvas, horizontal);
    return 0;
}

static int flip_across(const void *op, struct canvas *canvas, struct draws *draws,
                       struct error *err)
{
    (void)err;
    return flip(op, canvas, draws, true);
}

static int flip_down(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    (void)err;
    return flip(op, canvas, draws, false);
}

#define FLIP_OP(title, function)                                                       \
    {                                                                                  \
        .name = (title), .size = sizeof(double), .random = true, .keeps_levels = true, \
        .prepare = prepare, .apply = (function)                                        \
    }

const struct op_type random_horizontal_flip_op = FLIP_OP("RandomHorizontalFlip", flip_across);
const struct op_type random_vertical_flip_op = FLIP_OP("RandomVerticalFlip", flip_down);
