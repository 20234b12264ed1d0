#include "daemon/pipeline/ops/albumentations/remapping.h"

int remapping_init(struct remapping *remapping, Albumentations__Inter interpolation,
                   const Albumentations__Outside *outside, const struct outlook *outlook,
                   struct error *err)
{
    enum cv_filter filter = read_filter(interpolation, CV_LINEAR);
    if (filter == CV_LINEAR_EXACT || filter == CV_NEAREST_EXACT)
        return error_set(err, ERROR_ARGUMENT, "OpenCV's exact interpolations are for resizes only");
    cv_remap_dsp_init(&remapping->dsp, outlook->planning->cpu);
    remapping->filter = filter;
    return read_outside(&remapping->border, outside, outlook, err);
}

/* It lacks the pixels. */
static struct cv_source source_of(const struct map *map)
{
    const struct border *border = &map->remapping->border;
    return (struct cv_source){.width = map->from.width,
                              .height = map->from.height,
                              .border = border->mode,
                              .fill =
                                  border->fill[0] | border->fill[1] << 8 | border->fill[2] << 16,
                              .lanczos = map->remapping->dsp.lanczos};
}

static void find_sources(const void *context, int y, int32_t *sources)
{
    const struct map *map = context;
    struct cv_source source = source_of(map);
    map->find_row(map, y, CV_NEAREST);
    for (int x = 0; x < map->to.width; x++)
        sources[x] = cv_index(&source, cv_nearest(map->xs[x]), cv_nearest(map->ys[x]));
}

void remap_targets(struct canvas *canvas, const struct map *map)
{
    const struct border *border = &map->remapping->border;
    struct motion motion = {.kind = MOTION_WARP,
                            .from = map->from,
                            .to = map->to,
                            .pad_mode = border->mode,
                            .warp = map->warp,
                            .fills_masks = border->fills_masks,
                            .mask_fill = border->mask_fill};
    motion.warp.context = map;
    motion.warp.find_sources = find_sources;
    canvas_moved(canvas, motion);
}

static void rows_of(const struct planes *image, int y, uint8_t *rows[3])
{
    for (int c = 0; c < 3; c++)
        rows[c] = image->data[c] + y * image->stride;
}

static int sample_rows(struct arena *arena, const struct map *map, const struct planes *in,
                       const struct planes *out, struct error *err)
{
    struct arena_mark mark = arena->top;
    uint64_t area = (uint64_t)in->width * in->height;
    if (area > INT32_MAX / 2)
        return error_set(err, ERROR_SAMPLE, "%d x %d pixels are too many to warp", in->width,
                         in->height);
    uint32_t *pixels = arena_alloc(arena, area * sizeof(*pixels), err);
    if (!pixels)
        return -1;
    struct cv_source source = source_of(map);
    source.pixels = pixels;
    cv_sampler *sample = cv_sampler_of(&map->remapping->dsp, map->remapping->filter);
    uint8_t *rows[3];
    for (int y = 0; y < in->height; y++) {
        rows_of(in, y, rows);
        map->remapping->dsp.interleave((const uint8_t *const *)rows, in->width,
                                       pixels + y * in->width);
    }
    for (int y = 0; y < out->height; y++) {
        rows_of(out, y, rows);
        map->find_row(map, y, map->remapping->filter);
        sample(&source, map->xs, map->ys, out->width, rows);
    }
    arena_rewind(arena, mark);
    return 0;
}

int remap_pixels(struct canvas *canvas, struct map *map, struct error *err)
{
    struct planes in, out;
    if (canvas_peek(canvas, &in, err) < 0 ||
        canvas_new_pixels(canvas, map->to.width, map->to.height, &out, err) < 0)
        return -1;
    size_t pitch = round_up(out.width, CV_PLACES);
    if (!(map->xs = arena_alloc(canvas->arena, 2 * pitch * sizeof(float), err)))
        return -1;
    map->ys = map->xs + pitch;
    if (sample_rows(canvas->arena, map, &in, &out, err) < 0)
        return -1;
    canvas_replace(canvas, &out);
    return 0;
}
