#include "daemon/pipeline/ops/warp/warper.h"

#include "daemon/pipeline/offload/recording.h"

int warper_init(struct warper *warper, Pb__Interpolation interpolation, const int32_t *fill,
                size_t fill_count, bool tensor, const struct outlook *outlook, struct error *err)
{
    struct warp_style *style = &warper->style;
    if (interpolation == PB__INTERPOLATION__NEAREST)
        style->rule = tensor ? WARP_GRID_NEAREST : WARP_NEAREST;
    else if (interpolation == PB__INTERPOLATION__BILINEAR)
        style->rule = tensor ? WARP_GRID_BILINEAR : WARP_BILINEAR;
    else if (interpolation == PB__INTERPOLATION__BICUBIC && !tensor)
        style->rule = WARP_BICUBIC;
    else
        return error_set(err, ERROR_ARGUMENT, "interpolation must be %s",
                         tensor ? "nearest or bilinear" : "nearest, bilinear or bicubic");
    warp_dsp_init(&style->dsp, outlook->planning->cpu);
    style->fades = fill_count > 0;
    return op_fill(style->fill, fill, fill_count, outlook, err);
}

int read_center(struct center *center, const double *values, size_t count, struct error *err)
{
    if (count != 0 && count != 2)
        return error_set(err, ERROR_ARGUMENT, "center must be (x, y)");
    center->given = count;
    for (size_t i = 0; i < count; i++)
        if (op_within("center", center->at[i] = values[i], -1e6, 1e6, err) < 0)
            return -1;
    return 0;
}

static int record_warp(const struct warp_style *style, struct canvas *canvas,
                       const struct warp_map *map, struct size to, struct error *err)
{
    const double *m = map->projection.m;
    struct gpu_step step = {STEP_WARP,
                            .warp = {map->projection,
                                     warp_choose_steps(style->rule, map, to.width, to.height),
                                     style->rule, style->fades}};
    if (warp_only_shifts(map))
        step = (struct gpu_step){STEP_PAD, .pad = {-(int)m[2], -(int)m[5], PAD_CONSTANT}};
    memcpy(step.fill, style->fill, sizeof(step.fill));
    return record_new_image(canvas, step, to.width, to.height, err);
}

int warper_paint(const struct warper *warper, struct canvas *canvas, const struct warp_map *map,
                 struct size to, struct error *err)
{
    struct size from = canvas_size(canvas);
    size_t size = warp_scratch_size(from.width, from.height);
    if (!size)
        return error_set(err, ERROR_SAMPLE, "an image of %d x %d is too large to warp", from.width,
                         from.height);
    if (canvas->on_gpu)
        return record_warp(&warper->style, canvas, map, to, err);
    struct planes in, out;
    if (canvas_peek(canvas, &in, err) < 0 ||
        canvas_new_pixels(canvas, to.width, to.height, &out, err) < 0)
        return -1;
    struct arena_mark mark = canvas->arena->top;
    void *scratch = arena_alloc(canvas->arena, size, err);
    if (!scratch)
        return -1;
    warp_image(&warper->style, map, &in, &out, scratch);
    arena_rewind(canvas->arena, mark);
    canvas_replace(canvas, &out);
    return 0;
}

static void find_sources(const void *context, int y, int32_t *sources)
{
    const struct warped *warped = context;
    struct lattice from = {warped->from.width, warped->from.height, warped->from.width, 0};
    warp_mask_row(&warped->warper->style.dsp, &warped->map, &from, y, warped->to.width, sources);
}

void warper_report(const struct warped *warped, struct canvas *canvas, struct warp warp)
{
    warp.context = warped;
    warp.find_sources = find_sources;
    canvas_moved(canvas, (struct motion){.kind = MOTION_WARP,
                                         .from = warped->from,
                                         .to = warped->to,
                                         .warp = warp,
                                         .fills_masks = warped->warper->fills_masks,
                                         .mask_fill = warped->warper->mask_fill});
}

static struct point move_point(const void *context, struct point point)
{
    project_point(&((const struct warped *)context)->forward, &point.x, &point.y);
    return point;
}

static struct box move_box(const void *context, struct box box)
{
    double sides[] = {box.left, box.top, box.right, box.bottom};
    project_box(&((const struct warped *)context)->forward, sides);
    return (struct box){sides[0], sides[1], sides[2], sides[3]};
}

static struct warped plan_projection(const struct warper *warper, struct size size,
                                     struct projection back)
{
    return (struct warped){warper, {.projection = back}, projection_inverse(&back), size, size};
}

static int run_projection(const struct warped *warped, struct canvas *canvas, struct error *err)
{
    if (warper_paint(warped->warper, canvas, &warped->map, warped->to, err) < 0)
        return -1;
    warper_report(warped, canvas, (struct warp){.move_point = move_point, .move_box = move_box});
    return 0;
}

int warper_project(const struct warper *warper, struct canvas *canvas, struct projection back,
                   struct error *err)
{
    struct warped warped = plan_projection(warper, canvas_size(canvas), back);
    return run_projection(&warped, canvas, err);
}

/* The size that holds the whole turned image. torchvision's tensors forgive an overhang of 1e-4. */
static struct size expanded_size(const struct warped *warped)
{
    double hull[] = {0, 0, warped->from.width, warped->from.height};
    project_box(&warped->map.projection, hull);
    for (int i = 0; i < 4 && warp_by_grid(warped->warper->style.rule); i++)
        hull[i] = trunc(hull[i] * 1e4) / 1e4;
    return (struct size){(int)(ceil(hull[2]) - floor(hull[0])),
                         (int)(ceil(hull[3]) - floor(hull[1]))};
}

/* The pixels grow about the middle, while torchvision puts the targets' hull at the origin. */
static void expand_to(struct warped *warped, struct size to)
{
    struct size from = warped->from;
    double x = (from.width - to.width) / 2.0, y = (from.height - to.height) / 2.0;
    project_point(&warped->map.projection, &x, &y);
    warped->map.projection.m[2] = x;
    warped->map.projection.m[5] = y;
    struct box hull = move_box(warped, (struct box){0, 0, from.width, from.height});
    warped->forward.m[2] -= hull.left;
    warped->forward.m[5] -= hull.top;
    warped->to = to;
}

int warper_rotate(const struct warper *warper, struct canvas *canvas, double angle,
                  const double *center, bool expand, struct error *err)
{
    struct size size = canvas_size(canvas);
    double middle[] = {size.width / 2.0, size.height / 2.0};
    struct warped warped =
        plan_projection(warper, size, projection_of_rotation(angle, center ?: middle));
    bool transposes = !center && fabs(fmod(angle, 180)) == 90;
    if (expand)
        expand_to(&warped,
                  transposes ? (struct size){size.height, size.width} : expanded_size(&warped));
    return run_projection(&warped, canvas, err);
}
