/* ScaleJitter, RandomShortestSize and RandomResize: resizes that keep the aspect ratio. Each makes
 * one draw: the scale, which of its sizes, and the shorter side. */
#include <math.h>

#include "daemon/pipeline/ops/op.h"
#include "proto/ops/scaling.pb-c.h"

#define MAX_SIZES 1024

struct scale_jitter {
    struct size target;
    double scale[2];
    struct resampling resampling;
};

static int prepare_jitter(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct scale_jitter *jitter = op;
    const Pb__ScaleJitter *given = message;
    *jitter = (struct scale_jitter){
        .scale = {0.1, 2}, .resampling = op_resampling(given->interpolation, given->resizer)};
    outlook_resize(outlook, (struct size){0});
    if (op_size(given->target_size, given->n_target_size, &jitter->target, err) < 0)
        return -1;
    return OP_RANGE(jitter->scale, given, scale_range, 1e-4, 1e4, err);
}

static int apply_jitter(const void *op, struct canvas *canvas, struct draws *draws,
                        struct error *err)
{
    const struct scale_jitter *jitter = op;
    struct size in = canvas_size(canvas);
    /* torchvision holds the first number of target_size against the width. */
    double fit =
        fmin((double)jitter->target.width / in.height, (double)jitter->target.height / in.width);
    float ratio = (float)fit * (float)draw_within(draws, jitter->scale);
    return canvas_resize(canvas, (int64_t)((float)in.width * ratio),
                         (int64_t)((float)in.height * ratio), jitter->resampling, err);
}

OPERATION(pb__scale_jitter, .size = sizeof(struct scale_jitter), .random = true, .on_gpu = true,
          .prepare = prepare_jitter, .apply = apply_jitter);

struct shortest_size {
    int sizes[MAX_SIZES], count, longest;
    struct resampling resampling;
};

static int prepare_shortest(void *op, const void *message, struct outlook *outlook,
                            struct error *err)
{
    struct shortest_size *shortest = op;
    const Pb__RandomShortestSize *given = message;
    shortest->resampling = op_resampling(given->interpolation, given->resizer);
    shortest->longest = given->max_size;
    outlook_resize(outlook, (struct size){0});
    if (op_within("the number of sizes", given->n_min_size, 1, MAX_SIZES, err) < 0 ||
        (given->cap_case && op_within("max_size", given->max_size, 1, INT32_MAX, err) < 0))
        return -1;
    shortest->count = (int)given->n_min_size;
    for (int i = 0; i < shortest->count; i++)
        if (op_within("min_size", shortest->sizes[i] = given->min_size[i], 1, MAX_SIDE, err) < 0)
            return -1;
    return 0;
}

static int apply_shortest(const void *op, struct canvas *canvas, struct draws *draws,
                          struct error *err)
{
    const struct shortest_size *shortest = op;
    struct size in = canvas_size(canvas);
    double ratio =
        (double)shortest->sizes[draw_below(draws, shortest->count)] / MIN(in.width, in.height);
    if (shortest->longest)
        ratio = fmin(ratio, (double)shortest->longest / MAX(in.width, in.height));
    return canvas_resize(canvas, (int64_t)(in.width * ratio), (int64_t)(in.height * ratio),
                         shortest->resampling, err);
}

OPERATION(pb__random_shortest_size, .size = sizeof(struct shortest_size), .random = true,
          .on_gpu = true, .prepare = prepare_shortest, .apply = apply_shortest);

struct random_resize {
    int least, most;
    struct resampling resampling;
};

static int prepare_resize(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    const Pb__RandomResize *given = message;
    if (op_within("min_size", given->min_size, 1, MAX_SIDE, err) < 0 ||
        op_within("max_size", given->max_size, given->min_size + 1, MAX_SIDE + 1, err) < 0)
        return -1;
    *(struct random_resize *)op = (struct random_resize){
        given->min_size, given->max_size - 1, op_resampling(given->interpolation, given->resizer)};
    outlook_resize(outlook, (struct size){0});
    return 0;
}

static int apply_resize(const void *op, struct canvas *canvas, struct draws *draws,
                        struct error *err)
{
    const struct random_resize *resize = op;
    struct size in = canvas_size(canvas);
    int64_t wanted = draw_between(draws, resize->least, resize->most);
    int shorter = MIN(in.width, in.height);
    return canvas_resize(canvas, wanted * in.width / shorter, wanted * in.height / shorter,
                         resize->resampling, err);
}

OPERATION(pb__random_resize, .size = sizeof(struct random_resize), .random = true, .on_gpu = true,
          .prepare = prepare_resize, .apply = apply_resize);
