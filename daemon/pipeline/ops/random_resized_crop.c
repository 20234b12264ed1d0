/* RandomResizedCrop: a random area, resized. */
#include "daemon/pipeline/ops/random_area.h"
#include "proto/ops/geometry.pb-c.h"

struct random_resized_crop {
    struct size size;
    struct random_area area;
    struct resampling resampling;
};

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct random_resized_crop *crop = op;
    const Pb__RandomResizedCrop *given = message;
    if (op_size(given->size, given->n_size, &crop->size, err) < 0 ||
        random_area_init(&crop->area, given->scale, given->n_scale, given->ratio, given->n_ratio,
                         err) < 0)
        return -1;
    crop->resampling = op_resampling(given->interpolation, given->resizer);
    outlook_resize(outlook, crop->size);
    return 0;
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct random_resized_crop *crop = op;
    canvas_crop(canvas, random_area_draw(&crop->area, canvas_size(canvas), draws));
    return canvas_resize(canvas, crop->size.width, crop->size.height, crop->resampling, err);
}

OPERATION(pb__random_resized_crop, .size = sizeof(struct random_resized_crop), .random = true,
          .on_gpu = true, .prepare = prepare, .apply = apply);
