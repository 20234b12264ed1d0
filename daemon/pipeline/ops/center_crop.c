/* CenterCrop: the middle of the image, on black where the image is smaller. */
#include "daemon/targets/targets.h"
#include "proto/ops/geometry.pb-c.h"

struct center_crop {
    struct size size;
    bool normalized;
};

static int check_fit(const struct center_crop *crop, struct size in, enum error_code code,
                     struct error *err)
{
    if (crop->normalized && (in.width < crop->size.width || in.height < crop->size.height))
        return error_set(err, code,
                         "an image of %d x %d cannot be padded after Normalize: crop before it",
                         in.width, in.height);
    return 0;
}

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    const Pb__CenterCrop *given = message;
    struct center_crop *crop = op;
    crop->normalized = outlook->normalized;
    if (op_size(given->size, given->n_size, &crop->size, err) < 0 ||
        (outlook->size.width && check_fit(crop, outlook->size, ERROR_ARGUMENT, err) < 0))
        return -1;
    outlook_resize(outlook, crop->size);
    return 0;
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    (void)draws;
    const struct center_crop *crop = op;
    const struct size *size = &crop->size;
    struct size in = canvas_size(canvas);
    if (check_fit(crop, in, ERROR_SAMPLE, err) < 0)
        return -1;
    struct size kept = {MIN(in.width, size->width), MIN(in.height, size->height)};
    canvas_crop(canvas,
                (struct rect){central_start(in.width - kept.width),
                              central_start(in.height - kept.height), kept.width, kept.height});
    int across = size->width - kept.width, down = size->height - kept.height;
    struct border border = {
        .left = across / 2, .top = down / 2, .right = (across + 1) / 2, .bottom = (down + 1) / 2};
    if (canvas_pad(canvas, &border, err) < 0)
        return -1;
    /* torchvision rounds the margin of boxes and keypoints to even, and that of pixels down. */
    if (canvas_targets(canvas))
        objects_shift(&canvas_targets(canvas)->objects, central_start(across) - border.left,
                      central_start(down) - border.top);
    return 0;
}

OPERATION(pb__center_crop, .size = sizeof(struct center_crop), .after_normalize = true,
          .on_gpu = true, .prepare = prepare, .apply = apply);
