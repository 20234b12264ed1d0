/* timm's ResizeKeepRatio: fits or fills a size. Draws the chance of a scale and, if it comes up,
 * the scale, and then the same for an aspect ratio. */
#include <math.h>

#include "daemon/pipeline/ops/op.h"
#include "kernels/portable_math.h"
#include "proto/ops/timm_geometry.pb-c.h"

#define LARGEST 1e6

struct keep_ratio {
    struct size size;
    double longest, scale_p, scale[2], aspect_p, aspect[2];
    bool by_area;
    struct resampling resampling;
};

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct keep_ratio *keep = op;
    const Timm__ResizeKeepRatio *given = message;
    *keep = (struct keep_ratio){.longest = given->longest,
                                .scale_p = given->random_scale_prob,
                                .scale = {0.85, 1.05},
                                .aspect_p = given->random_aspect_prob,
                                .aspect = {0.9, 1.11},
                                .by_area = given->random_scale_area,
                                .resampling = op_resampling(given->interpolation, given->resizer)};
    outlook_resize(outlook, (struct size){0});
    if (op_size(given->size, given->n_size, &keep->size, err) < 0 ||
        op_within("longest", keep->longest, 0, 1, err) < 0 ||
        op_within("random_scale_prob", keep->scale_p, 0, 1, err) < 0 ||
        op_within("random_aspect_prob", keep->aspect_p, 0, 1, err) < 0 ||
        OP_RANGE(keep->scale, given, random_scale_range, 1 / LARGEST, LARGEST, err) < 0)
        return -1;
    return OP_RANGE(keep->aspect, given, random_aspect_range, 1 / LARGEST, LARGEST, err);
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct keep_ratio *keep = op;
    struct size in = canvas_size(canvas);
    double down = (double)in.height / keep->size.height,
           across = (double)in.width / keep->size.width;
    double ratio = fmax(down, across) * keep->longest + fmin(down, across) * (1 - keep->longest);
    double scale = 1, stretch = 1;
    if (draw_chance(draws, keep->scale_p)) {
        scale = draw_within(draws, keep->scale);
        scale = keep->by_area ? 1 / sqrt(scale) : scale;
    }
    if (draw_chance(draws, keep->aspect_p))
        stretch = sqrt(portable_exp(
            draw_uniform(draws, portable_log(keep->aspect[0]), portable_log(keep->aspect[1]))));
    double width = fmin(rint(in.width * (scale * stretch) / ratio), 0x1p62);
    double height = fmin(rint(in.height * (scale / stretch) / ratio), 0x1p62);
    return canvas_resize(canvas, (int64_t)width, (int64_t)height, keep->resampling, err);
}

OPERATION(timm__resize_keep_ratio, .size = sizeof(struct keep_ratio), .random = true,
          .on_gpu = true, .prepare = prepare, .apply = apply);
