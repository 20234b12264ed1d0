/* Resize: to a size, or so that the shorter side has one. */
#include "daemon/pipeline/ops/op.h"
#include "proto/ops/geometry.pb-c.h"

struct resize {
    struct size exact; /* or 0 x 0 */
    int shorter, longest;
    struct resampling resampling;
};

static void output_size(const struct resize *resize, struct size in, int64_t *width,
                        int64_t *height)
{
    int64_t in_short = MIN(in.width, in.height), in_long = MAX(in.width, in.height);
    int64_t shorter = resize->shorter ?: in_short;
    int64_t longer = resize->shorter ? shorter * in_long / in_short : in_long;
    if (resize->longest && (!resize->shorter || longer > resize->longest)) {
        shorter = resize->longest * shorter / longer;
        longer = resize->longest;
    }
    *width = resize->exact.width ?: in.width <= in.height ? shorter : longer;
    *height = resize->exact.height ?: in.width <= in.height ? longer : shorter;
}

static int read_sizes(struct resize *resize, const Pb__Resize *given, struct error *err)
{
    struct size size = {0};
    if ((given->n_size || !given->max_size) && op_size(given->size, given->n_size, &size, err) < 0)
        return -1;
    if (given->max_size && given->n_size == 2)
        return error_set(err, ERROR_ARGUMENT, "max_size goes only with a size of one number");
    if (given->max_size && (given->max_size <= size.width || given->max_size > MAX_SIDE))
        return error_set(err, ERROR_ARGUMENT, "max_size must be above size and at most %d, not %d",
                         MAX_SIDE, given->max_size);
    if (given->n_size == 2)
        resize->exact = size;
    else
        resize->shorter = size.width;
    resize->longest = given->max_size;
    return 0;
}

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct resize *resize = op;
    const Pb__Resize *given = message;
    if (read_sizes(resize, given, err) < 0)
        return -1;
    resize->resampling = op_resampling(given->interpolation, given->resizer);
    if (!outlook->size.width) {
        outlook_resize(outlook, resize->exact);
        return 0;
    }
    int64_t width, height;
    output_size(resize, outlook->size, &width, &height);
    return outlook_try_resize(outlook, width, height, err);
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    (void)draws;
    const struct resize *resize = op;
    int64_t width, height;
    output_size(resize, canvas_size(canvas), &width, &height);
    return canvas_resize(canvas, width, height, resize->resampling, err);
}

OPERATION(pb__resize, .size = sizeof(struct resize), .on_gpu = true, .prepare = prepare,
          .apply = apply);
