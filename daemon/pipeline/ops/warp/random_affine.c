/* RandomAffine: a turn, a shift, a scale and a shear. Always draws the angle, the shift across and
 * down, the scale, and the shear across and down. */
#include "daemon/pipeline/ops/warp/warper.h"
#include "proto/ops/warps.pb-c.h"

#define MAX_SCALE 1e6

struct random_affine {
    struct warper warper;
    double degrees[2], translate[2], scale[2], shear[2][2];
    struct center center;
};

static int read_translate(double translate[2], const Pb__RandomAffine *given, struct error *err)
{
    if (given->n_translate != 0 && given->n_translate != 2)
        return error_set(err, ERROR_ARGUMENT, "translate must be two shares");
    for (size_t i = 0; i < given->n_translate; i++)
        if (op_within("translate", translate[i] = given->translate[i], 0, 1, err) < 0)
            return -1;
    return 0;
}

static int read_shear(double shear[2][2], const Pb__RandomAffine *given, struct error *err)
{
    if (given->n_shear % 2 || given->n_shear > 4)
        return error_set(err, ERROR_ARGUMENT, "shear must be 2 or 4 numbers");
    for (size_t i = 0; i < given->n_shear / 2; i++)
        if (op_range(shear[i], "shear", given->shear + 2 * i, 2, -360, 360, err) < 0)
            return -1;
    return 0;
}

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct random_affine *affine = op;
    const Pb__RandomAffine *given = message;
    affine->scale[0] = affine->scale[1] = 1;
    affine->warper.fills_masks = given->masks_case;
    affine->warper.mask_fill = given->mask_fill;
    if (OP_RANGE(affine->degrees, given, degrees, -MAX_DEGREES, MAX_DEGREES, err) < 0 ||
        OP_RANGE(affine->scale, given, scale, 1 / MAX_SCALE, MAX_SCALE, err) < 0 ||
        read_translate(affine->translate, given, err) < 0 ||
        read_shear(affine->shear, given, err) < 0 ||
        read_center(&affine->center, given->center, given->n_center, err) < 0)
        return -1;
    return WARPER_READ(&affine->warper, given, NEAREST, outlook, err);
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct random_affine *affine = op;
    int sides[] = {canvas_size(canvas).width, canvas_size(canvas).height};
    struct affinity drawn = {.angle = draw_within(draws, affine->degrees)};
    for (int axis = 0; axis < 2; axis++) {
        double most = affine->translate[axis] * sides[axis];
        drawn.translate[axis] = rint(draw_uniform(draws, -most, most));
        drawn.center[axis] = affine->center.given ? affine->center.at[axis] : sides[axis] * 0.5;
    }
    drawn.scale = draw_within(draws, affine->scale);
    for (int axis = 0; axis < 2; axis++)
        drawn.shear[axis] = draw_within(draws, affine->shear[axis]);
    return warper_project(&affine->warper, canvas, projection_of_affinity(&drawn), err);
}

OPERATION(pb__random_affine, .size = sizeof(struct random_affine), .random = true, .on_gpu = true,
          .prepare = prepare, .apply = apply);
