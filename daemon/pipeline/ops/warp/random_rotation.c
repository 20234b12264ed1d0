/* RandomRotation: turns against the clock. Draws the angle. */
#include "daemon/pipeline/ops/warp/warper.h"
#include "proto/ops/warps.pb-c.h"

struct random_rotation {
    struct warper warper;
    double degrees[2];
    struct center center;
    bool expand;
};

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct random_rotation *rotation = op;
    const Pb__RandomRotation *given = message;
    rotation->warper.fills_masks = given->masks_case;
    rotation->warper.mask_fill = given->mask_fill;
    rotation->expand = given->expand;
    if (rotation->expand)
        outlook_resize(outlook, (struct size){0});
    if (OP_RANGE(rotation->degrees, given, degrees, -MAX_DEGREES, MAX_DEGREES, err) < 0 ||
        read_center(&rotation->center, given->center, given->n_center, err) < 0)
        return -1;
    return WARPER_READ(&rotation->warper, given, NEAREST, outlook, err);
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct random_rotation *rotation = op;
    double angle = draw_within(draws, rotation->degrees);
    return warper_rotate(&rotation->warper, canvas, angle,
                         rotation->center.given ? rotation->center.at : NULL, rotation->expand,
                         err);
}

OPERATION(pb__random_rotation, .size = sizeof(struct random_rotation), .random = true,
          .on_gpu = true, .prepare = prepare, .apply = apply);
