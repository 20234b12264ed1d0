/* RandomCrop: any part of the padded image. Draws the top, then the left. */
#include "daemon/pipeline/ops/border.h"
#include "proto/ops/geometry.pb-c.h"

struct random_crop {
    struct size size;
    struct border border;
    bool pad_if_needed;
};

static bool too_small(struct size in, const struct random_crop *crop)
{
    return !crop->pad_if_needed &&
           (in.width + crop->border.left + crop->border.right < crop->size.width ||
            in.height + crop->border.top + crop->border.bottom < crop->size.height);
}

static int refuse(struct size in, const struct random_crop *crop, enum error_code code,
                  struct error *err)
{
    return error_set(err, code,
                     "a crop of %d x %d is larger than the image of %d x %d (resize first, or set "
                     "pad_if_needed)",
                     crop->size.width, crop->size.height, in.width, in.height);
}

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct random_crop *crop = op;
    const Pb__RandomCrop *given = message;
    if (op_size(given->size, given->n_size, &crop->size, err) < 0 ||
        border_read_sides(&crop->border, given->padding, given->n_padding, 0, err) < 0 ||
        op_fill(crop->border.fill, given->fill, given->n_fill, outlook, err) < 0)
        return -1;
    crop->border.mode = border_mode(given->padding_mode);
    crop->border.fills_masks = given->masks_case;
    crop->border.mask_fill = given->mask_fill;
    crop->pad_if_needed = given->pad_if_needed;
    const struct border *border = &crop->border;
    if (outlook->normalized &&
        (crop->pad_if_needed || (border->left | border->top | border->right | border->bottom)))
        return error_set(err, ERROR_UNSUPPORTED, "it cannot pad after Normalize: put it before");
    if (outlook->size.width && too_small(outlook->size, crop))
        return refuse(outlook->size, crop, ERROR_ARGUMENT, err);
    outlook_resize(outlook, crop->size);
    return 0;
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct random_crop *crop = op;
    if (too_small(canvas_size(canvas), crop))
        return refuse(canvas_size(canvas), crop, ERROR_SAMPLE, err);
    if (canvas_pad(canvas, &crop->border, err) < 0)
        return -1;

    /* What is missing goes on both sides, so that the image may land anywhere in the crop. */
    struct border needed = crop->border;
    needed.left = needed.right = MAX(crop->size.width - canvas_size(canvas).width, 0);
    needed.top = needed.bottom = MAX(crop->size.height - canvas_size(canvas).height, 0);
    if (canvas_pad(canvas, &needed, err) < 0)
        return -1;

    struct rect area = {.width = crop->size.width, .height = crop->size.height};
    area.y = (int)draw_below(draws, canvas_size(canvas).height - area.height + 1);
    area.x = (int)draw_below(draws, canvas_size(canvas).width - area.width + 1);
    canvas_crop(canvas, area);
    return 0;
}

OPERATION(pb__random_crop, .size = sizeof(struct random_crop), .random = true,
          .after_normalize = true, .on_gpu = true, .prepare = prepare, .apply = apply);
