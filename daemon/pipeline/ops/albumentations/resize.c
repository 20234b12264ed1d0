/* The steps that call cv2.resize. RandomScale and Downscale draw their factor, LongestMaxSize and
 * SmallestMaxSize one of their sizes if they have several, and RandomResizedCrop what torchvision's
 * does. */
#include <math.h>

#include "daemon/pipeline/ops/albumentations/arguments.h"
#include "daemon/pipeline/ops/random_area.h"
#include "kernels/opencv/resize.h"

#define MAX_SIZES 256

struct resize {
    struct cv_resize_dsp dsp;
    enum cv_filter filter, shrinking_filter;
    bool exact_masks;

    struct size size; /* for a limit, 0 on a side that has none */
    struct random_area area;
    double factors[2];
    bool longest;
    int size_count, sizes[MAX_SIZES];
};

static int read_resampling(struct resize *resize, const Albumentations__Resampling *given,
                           const struct outlook *outlook, struct error *err)
{
    static const Albumentations__Resampling defaults = ALBUMENTATIONS__RESAMPLING__INIT;
    given = given ? given : &defaults;
    cv_resize_dsp_init(&resize->dsp, outlook->planning->cpu);
    resize->filter = read_filter(given->interpolation, CV_LINEAR);
    resize->shrinking_filter = given->area_for_downscale ? CV_AREA : resize->filter;
    enum cv_filter for_masks = read_filter(given->mask_interpolation, CV_NEAREST);
    resize->exact_masks = for_masks == CV_NEAREST_EXACT;
    if (for_masks != CV_NEAREST && !resize->exact_masks)
        return error_set(err, ERROR_UNSUPPORTED, "masks are resized by nearest only");
    return 0;
}

static struct cv_scaling scaling_of(struct size from, struct size to, enum cv_filter filter)
{
    return (struct cv_scaling){{from.width, to.width, (double)to.width / from.width},
                               {from.height, to.height, (double)to.height / from.height},
                               filter};
}

/* Tells no target. */
static int resize_pixels(const struct resize *resize, struct canvas *canvas,
                         const struct cv_scaling *scaling, struct error *err)
{
    struct planes in, out;
    if (scaling->x.in == scaling->x.out && scaling->y.in == scaling->y.out)
        return 0;
    if (canvas_peek(canvas, &in, err) < 0 ||
        canvas_new_pixels(canvas, scaling->x.out, scaling->y.out, &out, err) < 0)
        return -1;
    struct arena_mark mark = canvas->arena->top;
    void *scratch = arena_alloc(canvas->arena, cv_resize_size(scaling), err);
    if (!scratch)
        return -1;
    cv_resize(&resize->dsp, scaling, &in, &out, scratch);
    arena_rewind(canvas->arena, mark);
    canvas_replace(canvas, &out);
    return 0;
}

/* Keypoints follow the factor that was asked for, and boxes the size that it was rounded to. */
struct scaled_targets {
    struct cv_scaling scaling;
    struct point factors;
    int32_t *columns, *rows;
};

static struct point move_point(const void *context, struct point point)
{
    const struct scaled_targets *targets = context;
    return (struct point){point.x * targets->factors.x, point.y * targets->factors.y};
}

static struct box move_box(const void *context, struct box box)
{
    const struct cv_scaling *scaling = &((const struct scaled_targets *)context)->scaling;
    double x = scaling->x.factor, y = scaling->y.factor;
    return (struct box){box.left * x, box.top * y, box.right * x, box.bottom * y};
}

static void find_sources(const void *context, int y, int32_t *sources)
{
    const struct scaled_targets *targets = context;
    int32_t start = (int32_t)((int64_t)targets->rows[y] * targets->scaling.x.in);
    for (int x = 0; x < targets->scaling.x.out; x++)
        sources[x] = start + targets->columns[x];
}

static int move_targets(const struct resize *resize, struct canvas *canvas,
                        struct scaled_targets targets, struct error *err)
{
    struct cv_axis x = targets.scaling.x, y = targets.scaling.y;
    struct motion motion = {.kind = MOTION_RESIZE, .from = {x.in, y.in}, .to = {x.out, y.out}};
    if (!resize->exact_masks && targets.factors.x == x.factor && targets.factors.y == y.factor) {
        canvas_moved(canvas, motion);
        return 0;
    }
    if (!(targets.columns = arena_alloc(canvas->arena, (x.out + y.out) * sizeof(int32_t), err)))
        return -1;
    targets.rows = targets.columns + x.out;
    cv_nearest_sources(resize->exact_masks, x, targets.columns);
    cv_nearest_sources(resize->exact_masks, y, targets.rows);
    motion.kind = MOTION_WARP;
    motion.warp = (struct warp){.context = &targets,
                                .move_point = move_point,
                                .move_box = move_box,
                                .find_sources = find_sources};
    canvas_moved(canvas, motion);
    return 0;
}

static int resize_to(const struct resize *resize, struct canvas *canvas, struct size size,
                     struct point factors, struct error *err)
{
    bool shrinks = factors.x < 1 || factors.y < 1;
    struct scaled_targets targets = {
        .scaling = scaling_of(canvas_size(canvas), size,
                              shrinks ? resize->shrinking_filter : resize->filter),
        .factors = factors};
    if (resize_pixels(resize, canvas, &targets.scaling, err) < 0)
        return -1;
    return canvas->follower ? move_targets(resize, canvas, targets, err) : 0;
}

/* At least a pixel. What is too long stays so, for the canvas to refuse. */
static int side_of(double length)
{
    return (int)MIN(MAX(length, 1), INT_MAX);
}

static int prepare_resize(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct resize *resize = op;
    const Albumentations__Resize *given = message;
    if (read_sides(&resize->size, given->height, given->width, err) < 0)
        return -1;
    outlook_resize(outlook, resize->size);
    return read_resampling(resize, given->resampling, outlook, err);
}

static int apply_resize(const void *op, struct canvas *canvas, struct draws *draws,
                        struct error *err)
{
    (void)draws;
    const struct resize *resize = op;
    struct size from = canvas_size(canvas), to = resize->size;
    struct point factors = {(double)to.width / from.width, (double)to.height / from.height};
    return resize_to(resize, canvas, to, factors, err);
}

static int prepare_crop(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct resize *resize = op;
    const Albumentations__RandomResizedCrop *given = message;
    if (op_size(given->size, given->n_size, &resize->size, err) < 0 ||
        random_area_init(&resize->area, given->scale, given->n_scale, given->ratio, given->n_ratio,
                         err) < 0)
        return -1;
    outlook_resize(outlook, resize->size);
    return read_resampling(resize, given->resampling, outlook, err);
}

static int apply_crop(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct resize *resize = op;
    canvas_crop(canvas, random_area_draw(&resize->area, canvas_size(canvas), draws));
    return apply_resize(op, canvas, draws, err);
}

static int read_limits(struct resize *resize, const int32_t *sizes, size_t count,
                       const int32_t *sides, size_t side_count, struct error *err)
{
    if (count ? side_count != 0 : side_count != 2 || !(sides[0] | sides[1]))
        return error_set(err, ERROR_ARGUMENT,
                         "it needs either max_size, or max_size_hw with a height or a width");
    if (op_within("the length of max_size", count, 0, MAX_SIZES, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (op_within("max_size", resize->sizes[i] = sizes[i], 1, MAX_SIDE, err) < 0)
            return -1;
    for (size_t i = 0; i < side_count; i++)
        if (sides[i] && op_within("max_size_hw", sides[i], 1, MAX_SIDE, err) < 0)
            return -1;
    resize->size_count = (int)count;
    resize->size = count ? (struct size){sizes[0], sizes[0]} : (struct size){sides[1], sides[0]};
    return 0;
}

#define PREPARE_LIMITS(op, given, outlook, err)                                    \
    (outlook_resize(outlook, (struct size){0}),                                    \
     read_limits(op, (given)->max_size, (given)->n_max_size, (given)->max_size_hw, \
                 (given)->n_max_size_hw, err) < 0                                  \
         ? -1                                                                      \
         : read_resampling(op, (given)->resampling, outlook, err))

static int prepare_longest(void *op, const void *message, struct outlook *outlook,
                           struct error *err)
{
    ((struct resize *)op)->longest = true;
    return PREPARE_LIMITS(op, (const Albumentations__LongestMaxSize *)message, outlook, err);
}

static int prepare_smallest(void *op, const void *message, struct outlook *outlook,
                            struct error *err)
{
    return PREPARE_LIMITS(op, (const Albumentations__SmallestMaxSize *)message, outlook, err);
}

static int apply_limit(const void *op, struct canvas *canvas, struct draws *draws,
                       struct error *err)
{
    const struct resize *resize = op;
    struct size from = canvas_size(canvas), limit = resize->size;
    if (resize->size_count > 1)
        limit.width = limit.height = resize->sizes[draw_below(draws, resize->size_count)];
    double across = (double)limit.width / from.width, down = (double)limit.height / from.height;
    bool least = resize->longest && limit.width && limit.height;
    double factor = least ? MIN(across, down) : MAX(across, down);
    struct size to = {side_of(rint(from.width * factor)), side_of(rint(from.height * factor))};
    return resize_to(resize, canvas, to, (struct point){factor, factor}, err);
}

static int prepare_scale(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct resize *resize = op;
    const Albumentations__RandomScale *given = message;
    resize->factors[0] = -0.1;
    resize->factors[1] = 0.1;
    outlook_resize(outlook, (struct size){0});
    if (OP_RANGE(resize->factors, given, scale_limit, -1, LARGEST_PARAMETER, err) < 0)
        return -1;
    return read_resampling(resize, given->resampling, outlook, err);
}

static int apply_scale(const void *op, struct canvas *canvas, struct draws *draws,
                       struct error *err)
{
    const struct resize *resize = op;
    double factor = draw_within(draws, resize->factors) + 1;
    struct size from = canvas_size(canvas);
    struct size to = {side_of(from.width * factor), side_of(from.height * factor)};
    return resize_to(resize, canvas, to, (struct point){factor, factor}, err);
}

static int prepare_downscale(void *op, const void *message, struct outlook *outlook,
                             struct error *err)
{
    struct resize *resize = op;
    const Albumentations__Downscale *given = message;
    cv_resize_dsp_init(&resize->dsp, outlook->planning->cpu);
    resize->shrinking_filter = read_filter(given->downscale, CV_NEAREST);
    resize->filter = read_filter(given->upscale, CV_NEAREST);
    resize->factors[0] = resize->factors[1] = 0.25;
    return OP_RANGE(resize->factors, given, scale_range, 0, 1, err);
}

/* The factor itself places the taps, and not the ratio of the sides that it is rounded to. */
static struct cv_axis shrunk(int side, double wanted)
{
    double factor = rint(side * wanted) < 1 ? 1.0 / side : wanted;
    return (struct cv_axis){side, (int)rint(side * factor), factor};
}

static int apply_downscale(const void *op, struct canvas *canvas, struct draws *draws,
                           struct error *err)
{
    const struct resize *resize = op;
    double factor = draw_within(draws, resize->factors);
    struct size size = canvas_size(canvas);
    struct cv_scaling down = {shrunk(size.width, factor), shrunk(size.height, factor),
                              resize->shrinking_filter};
    struct cv_scaling up = scaling_of((struct size){down.x.out, down.y.out}, size, resize->filter);
    if (resize_pixels(resize, canvas, &down, err) < 0)
        return -1;
    return resize_pixels(resize, canvas, &up, err);
}

#define RESIZE(name, ...) OPERATION(name, .size = sizeof(struct resize), __VA_ARGS__)

RESIZE(albumentations__resize, .prepare = prepare_resize, .apply = apply_resize);
RESIZE(albumentations__random_resized_crop, .random = true, .prepare = prepare_crop,
       .apply = apply_crop);
RESIZE(albumentations__longest_max_size, .random = true, .prepare = prepare_longest,
       .apply = apply_limit);
RESIZE(albumentations__smallest_max_size, .random = true, .prepare = prepare_smallest,
       .apply = apply_limit);
RESIZE(albumentations__random_scale, .random = true, .prepare = prepare_scale,
       .apply = apply_scale);
RESIZE(albumentations__downscale, .random = true, .prepare = prepare_downscale,
       .apply = apply_downscale);
