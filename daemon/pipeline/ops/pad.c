/* Pad: a border of fixed widths.
 * RandomZoomOut: a border of random ones. Draws its chance, the growth, the left and the top. */
#include "daemon/pipeline/ops/border.h"
#include "proto/ops/scaling.pb-c.h"

static int prepare_pad(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    const Pb__Pad *given = message;
    struct border *border = op;
    *border = (struct border){.mode = border_mode(given->padding_mode),
                              .fills_masks = given->masks_case,
                              .mask_fill = given->mask_fill};
    if (border_read_sides(border, given->padding, given->n_padding, -MAX_SIDE, err) < 0 ||
        op_fill(border->fill, given->fill, given->n_fill, outlook, err) < 0)
        return -1;
    struct size size = outlook->size;
    if (size.width)
        return outlook_try_resize(outlook, size.width + border->left + border->right,
                                  size.height + border->top + border->bottom, err);
    outlook_resize(outlook, size);
    return 0;
}

static int apply_pad(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    (void)draws;
    return border_apply(*(const struct border *)op, canvas, err);
}

OPERATION(pb__pad, .size = sizeof(struct border), .on_gpu = true, .prepare = prepare_pad,
          .apply = apply_pad);

struct zoom_out {
    struct border border;
    double growth[2], p;
};

static int prepare_zoom(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    const Pb__RandomZoomOut *given = message;
    struct zoom_out *zoom = op;
    *zoom = (struct zoom_out){
        .border = {.fills_masks = given->masks_case, .mask_fill = given->mask_fill},
        .growth = {1, 4}};
    outlook_resize(outlook, (struct size){0});
    if (OP_RANGE(zoom->growth, given, side_range, 1, 1e4, err) < 0 ||
        OP_PROBABILITY(&zoom->p, given, 0.5, err) < 0)
        return -1;
    return op_fill(zoom->border.fill, given->fill, given->n_fill, outlook, err);
}

static int apply_zoom(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct zoom_out *zoom = op;
    if (!draw_chance(draws, zoom->p))
        return 0;
    struct size in = canvas_size(canvas);
    float growth = (float)draw_within(draws, zoom->growth);
    int across = (int)((float)in.width * growth) - in.width;
    int down = (int)((float)in.height * growth) - in.height;
    struct border border = zoom->border;
    border.left = (int)draw_below(draws, across);
    border.top = (int)draw_below(draws, down);
    border.right = across - border.left;
    border.bottom = down - border.top;
    return canvas_pad(canvas, &border, err);
}

OPERATION(pb__random_zoom_out, .size = sizeof(struct zoom_out), .random = true, .on_gpu = true,
          .prepare = prepare_zoom, .apply = apply_zoom);
