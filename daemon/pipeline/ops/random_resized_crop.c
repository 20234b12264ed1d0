/* RandomResizedCrop: a part of random area and shape, resized. Each of up to ten attempts draws the
 * area and the ratio; the first that fits then draws the top and the left. */
#include <math.h>

#include "daemon/pipeline/ops/op.h"
#include "kernels/portable_math.h"
#include "proto/ops/geometry.pb-c.h"

#define ATTEMPTS 10
#define LARGEST 1e9

struct random_resized_crop {
    struct size size;
    double scale[2], ratio[2], log_ratio[2];
    struct resampling resampling;
};

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct random_resized_crop *crop = op;
    const Pb__RandomResizedCrop *given = message;
    *crop = (struct random_resized_crop){.scale = {0.08, 1}, .ratio = {3.0 / 4, 4.0 / 3}};
    if (op_size(given->size, given->n_size, &crop->size, err) < 0 ||
        op_range(crop->scale, "scale", given->scale, given->n_scale, 0, LARGEST, err) < 0 ||
        op_range(crop->ratio, "ratio", given->ratio, given->n_ratio, 1 / LARGEST, LARGEST, err) < 0)
        return -1;
    for (int i = 0; i < 2; i++)
        crop->log_ratio[i] = portable_log(crop->ratio[i]);
    crop->resampling = op_resampling(given->interpolation, given->pillow);
    outlook_resize(outlook, crop->size);
    return 0;
}

/* The largest central part whose ratio is in range. */
static struct rect central_area(const struct random_resized_crop *crop, struct size in)
{
    struct size size = in;
    double ratio = (double)in.width / in.height;
    if (ratio < crop->ratio[0])
        size.height = (int)MAX(rint(in.width / crop->ratio[0]), 1);
    else if (ratio > crop->ratio[1])
        size.width = (int)MAX(rint(in.height * crop->ratio[1]), 1);
    return (struct rect){(in.width - size.width) / 2, (in.height - size.height) / 2, size.width,
                         size.height};
}

static struct rect draw_area(const struct random_resized_crop *crop, struct size in,
                             struct draws *draws)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        double pixels =
            (double)in.width * in.height * draw_uniform(draws, crop->scale[0], crop->scale[1]);
        double ratio = portable_exp(draw_uniform(draws, crop->log_ratio[0], crop->log_ratio[1]));
        double width = rint(sqrt(pixels * ratio)), height = rint(sqrt(pixels / ratio));
        if (width < 1 || width > in.width || height < 1 || height > in.height)
            continue;
        struct rect area = {.width = (int)width, .height = (int)height};
        area.y = (int)draw_below(draws, in.height - area.height + 1);
        area.x = (int)draw_below(draws, in.width - area.width + 1);
        return area;
    }
    return central_area(crop, in);
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct random_resized_crop *crop = op;
    canvas_crop(canvas, draw_area(crop, canvas_size(canvas), draws));
    return canvas_resize(canvas, crop->size.width, crop->size.height, crop->resampling, err);
}

OPERATION(pb__random_resized_crop, .size = sizeof(struct random_resized_crop), .random = true,
          .prepare = prepare, .apply = apply);
