/* CenterCrop: the middle of the image, on black where the image is smaller. */
#include "daemon/pipeline/ops/op.h"
#include "proto/ops/geometry.pb-c.h"

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    const Pb__CenterCrop *given = message;
    if (op_size(given->size, given->n_size, op, err) < 0)
        return -1;
    outlook_resize(outlook, *(struct size *)op);
    return 0;
}

/* Python's round(spare / 2), which takes a half to the even side. */
static int half_of(int spare)
{
    return spare / 2 + (spare % 4 == 3);
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    (void)draws;
    const struct size *size = op;
    struct size in = canvas_size(canvas);
    struct size kept = {MIN(in.width, size->width), MIN(in.height, size->height)};
    canvas_crop(canvas, (struct rect){half_of(in.width - kept.width),
                                      half_of(in.height - kept.height), kept.width, kept.height});
    int across = size->width - kept.width, down = size->height - kept.height;
    struct border border = {
        .left = across / 2, .top = down / 2, .right = (across + 1) / 2, .bottom = (down + 1) / 2};
    return canvas_pad(canvas, &border, err);
}

OPERATION(pb__center_crop, .size = sizeof(struct size), .prepare = prepare, .apply = apply);
