/* RandomPerspective: pulls the corners inwards. Draws whether to, and then how far across and down
 * for each corner, clockwise from the top left. */
#include "daemon/pipeline/ops/warp/warper.h"
#include "proto/ops/warps.pb-c.h"

struct random_perspective {
    struct warper warper;
    double distortion, p;
};

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct random_perspective *perspective = op;
    const Pb__RandomPerspective *given = message;
    perspective->warper.fills_masks = given->masks_case;
    perspective->warper.mask_fill = given->mask_fill;
    perspective->distortion = given->distortion_case ? given->distortion_scale : 0.5;
    if (op_within("distortion_scale", perspective->distortion, 0, 1, err) < 0 ||
        OP_PROBABILITY(&perspective->p, given, 0.5, err) < 0)
        return -1;
    return WARPER_READ(&perspective->warper, given, BILINEAR, outlook, err);
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    static const bool far[4][2] = {{false, false}, {true, false}, {true, true}, {false, true}};
    const struct random_perspective *perspective = op;
    if (!draw_chance(draws, perspective->p))
        return 0;
    int sides[] = {canvas_size(canvas).width, canvas_size(canvas).height};
    double corners[4][2], pulled[4][2];
    for (int i = 0; i < 4; i++) {
        for (int axis = 0; axis < 2; axis++) {
            int half = sides[axis] / 2;
            int pull = (int)draw_between(draws, 0, (int)(perspective->distortion * half));
            corners[i][axis] = far[i][axis] ? sides[axis] - 1 : 0;
            pulled[i][axis] = corners[i][axis] + (far[i][axis] ? -pull : pull);
        }
    }
    /* The image stays as it is if three corners are in line, as they can be in a tiny one. */
    struct projection back;
    if (!projection_through(&back, pulled, corners))
        return 0;
    return warper_project(&perspective->warper, canvas, back, err);
}

OPERATION(pb__random_perspective, .size = sizeof(struct random_perspective), .random = true,
          .on_gpu = true, .prepare = prepare, .apply = apply);
