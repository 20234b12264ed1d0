#include "daemon/pipeline/canvas.h"

#include <assert.h>
#include <inttypes.h>

#include "daemon/pipeline/offload/recording.h"
#include "daemon/pipeline/stages.h"
#include "daemon/pipeline/values.h"

void canvas_reset(struct canvas *canvas, int width, int height)
{
    canvas->left = canvas->top = 0;
    canvas->geometry = (struct geometry){.in_width = width,
                                         .in_height = height,
                                         .width = width,
                                         .height = height,
                                         .window = {0, 0, width, height}};
}

void canvas_init(struct canvas *canvas, struct decoder *decoder, bool may_reduce)
{
    *canvas = (struct canvas){.arena = decoder->arena, .dsp = decoder->dsp, .decoder = decoder};
    canvas_reset(canvas, decoder->width, decoder->height);
    canvas->original = canvas_size(canvas);
    canvas->most_halvings = may_reduce ? decoder->most_halvings : 0;
}

void canvas_adopt(struct canvas *canvas, struct planes pixels)
{
    canvas->decoder = NULL;
    canvas->pixels = pixels;
    if (canvas->own.size > canvas->spare.size)
        canvas->spare = canvas->own;
    canvas->own = (struct sheet){0};
    canvas_reset(canvas, pixels.width, pixels.height);
}

static void take_rows(void *render, const struct planes *strip)
{
    render_rows(render, strip);
}

/* Moves both ends of a span to the nearest edge between reduced pixels. */
static void halve_span(int *start, int *length, int halvings)
{
    int half = 1 << halvings >> 1, end = (*start + *length + half) >> halvings;
    *start = (*start + half) >> halvings;
    *length = end - *start;
}

/* Leaves the decoder as much of the resize as keeps two of its pixels for each of ours, both ways.
 * Then no edge moves by more than a quarter of an output pixel. */
int canvas_halvings(const struct canvas *canvas)
{
    const struct geometry *geometry = &canvas->geometry;
    int halvings = geometry->filter == FILTER_NEAREST ? 0 : canvas->most_halvings;
    while (halvings > 0 && (geometry->in_width >> halvings < 2 * geometry->width ||
                            geometry->in_height >> halvings < 2 * geometry->height))
        halvings--;
    return halvings;
}

static int reduce(struct canvas *canvas)
{
    struct geometry *geometry = &canvas->geometry;
    int halvings = canvas_halvings(canvas);
    halve_span(&canvas->left, &geometry->in_width, halvings);
    halve_span(&canvas->top, &geometry->in_height, halvings);
    return halvings;
}

int canvas_store(struct canvas *canvas, const struct store *store, void *out, struct error *err)
{
    if (canvas->values.data)
        return canvas_store_values(canvas, store, out, err);
    int halvings = canvas->decoder ? reduce(canvas) : 0;
    int channels = canvas->decoder ? canvas->decoder->channels : canvas->pixels.channels;
    struct arena_mark mark = canvas->arena->top;
    void *scratch = arena_alloc(canvas->arena, render_size(&canvas->geometry, channels), err);
    if (!scratch)
        return -1;
    struct render *render =
        render_begin(scratch, canvas->dsp, &canvas->geometry, channels, store, out);
    struct rect area = geometry_footprint(&canvas->geometry);
    area.x += canvas->left;
    area.y += canvas->top;
    if (canvas->decoder) {
        IN_STAGE(JOB_DECODING);
        return decoder_read(TAKE(canvas->decoder), halvings, area,
                            (struct row_sink){take_rows, render}, err);
    }

    struct planes part = planes_part(canvas->pixels, area);
    render_rows(render, &part);
    arena_rewind(canvas->arena, mark);
    return 0;
}

int canvas_check_size(int64_t width, int64_t height, struct error *err)
{
    if (width < 1 || height < 1 || width > MAX_SIDE || height > MAX_SIDE)
        return error_set(err, ERROR_SAMPLE,
                         "the image would become %" PRId64 " x %" PRId64
                         " pixels, and a side must be 1 to %d",
                         width, height, MAX_SIDE);
    return 0;
}

int canvas_new_pixels(struct canvas *canvas, int64_t width, int64_t height, struct planes *pixels,
                      struct error *err)
{
    if (canvas_check_size(width, height, err) < 0)
        return -1;
    uint64_t area = width * height;
    if (canvas->spare.size < 3 * area) {
        uint8_t *data = arena_alloc(canvas->arena, 3 * area, err);
        if (!data)
            return -1;
        canvas->spare = (struct sheet){data, 3 * area};
    }
    uint8_t *data = canvas->spare.data;
    *pixels =
        (struct planes){{data, data + area, data + 2 * area}, width, (int)width, (int)height, 3};
    return 0;
}

void canvas_replace(struct canvas *canvas, const struct planes *pixels)
{
    assert(pixels->data[0] == canvas->spare.data && !canvas->decoder);
    struct sheet old = canvas->own;
    canvas->own = canvas->spare;
    canvas->spare = old;
    canvas->pixels = *pixels;
    canvas_reset(canvas, pixels->width, pixels->height);
}

/* The part of `pixels` that a description without a resize stands for, before any flip. */
static struct planes visible(const struct canvas *canvas)
{
    struct rect area = canvas->geometry.window;
    area.x += canvas->left;
    area.y += canvas->top;
    return planes_part(canvas->pixels, area);
}

static void copy_visible(const struct canvas *canvas, const struct planes *to)
{
    struct planes from = visible(canvas);
    for (int c = 0; c < 3; c++) {
        for (int y = 0; y < to->height; y++) {
            int source = canvas->geometry.flip_y ? to->height - 1 - y : y;
            const uint8_t *row = from.data[c] + source * from.stride;
            if (canvas->geometry.flip_x)
                canvas->dsp->mirror_row(row, to->width, to->data[c] + y * to->stride);
            else
                memcpy(to->data[c] + y * to->stride, row, to->width);
        }
    }
}

/* Makes the pixels that the description stands for, and starts a new description on them. */
static int flatten(struct canvas *canvas, struct error *err)
{
    if (canvas->on_gpu)
        return recording_flatten(canvas, err);
    struct size size = canvas_size(canvas);
    struct planes flat;
    struct store levels;
    store_init(&levels, PIXEL_UINT8, LAYOUT_NCHW, NULL, false);
    if (canvas_new_pixels(canvas, size.width, size.height, &flat, err) < 0)
        return -1;
    if (!canvas->decoder && !geometry_resizes(&canvas->geometry))
        copy_visible(canvas, &flat);
    else if (canvas_store(canvas, &levels, flat.data[0], err) < 0)
        return -1;
    canvas_replace(canvas, &flat);
    return 0;
}

static bool only_cropped(const struct geometry *geometry)
{
    return !geometry_resizes(geometry) && !geometry->flip_x && !geometry->flip_y;
}

/* A step on levels may follow Normalize, which only changes a table, but not a step on values. */
static int check_levels(const struct canvas *canvas, struct error *err)
{
    assert(!canvas->on_gpu);
    if (canvas->values.data)
        return error_set(err, ERROR_UNSUPPORTED,
                         "only flips, crops and Normalize can follow erasing or noise on floats");
    return 0;
}

int canvas_peek(struct canvas *canvas, struct planes *pixels, struct error *err)
{
    if (check_levels(canvas, err) < 0)
        return -1;
    if ((canvas->decoder || !only_cropped(&canvas->geometry)) && flatten(canvas, err) < 0)
        return -1;
    *pixels = visible(canvas);
    return 0;
}

int canvas_pixels(struct canvas *canvas, struct planes *pixels, struct error *err)
{
    struct size size = canvas_size(canvas);
    bool ready = canvas->own.data && only_cropped(&canvas->geometry) &&
                 size.width == canvas->pixels.width && size.height == canvas->pixels.height;
    if (check_levels(canvas, err) < 0 || (!ready && flatten(canvas, err) < 0))
        return -1;
    *pixels = canvas->pixels;
    return 0;
}

int canvas_fork(struct canvas *canvas, struct canvas *fork, struct error *err)
{
    struct planes unused;
    if (canvas->on_gpu ? flatten(canvas, err) < 0
                       : !canvas->values.data && canvas_peek(canvas, &unused, err) < 0)
        return -1;
    *fork = *canvas;
    fork->own = fork->spare = (struct sheet){0};
    fork->values.own = false;
    fork->follower = NULL;
    fork->framing.top_left = NULL;
    return fork->recording ? recording_fork(fork, err) : 0;
}

void canvas_moved(struct canvas *canvas, struct motion motion)
{
    motion.library = canvas->library;
    if (canvas->recording)
        recording_follow(canvas->recording, &motion);
    if (canvas->follower)
        canvas->follower->follow(canvas->follower, &motion);
}

void canvas_crop(struct canvas *canvas, struct rect area)
{
    struct geometry *geometry = &canvas->geometry;
    struct rect *window = &geometry->window;
    assert(area.x >= 0 && area.width > 0 && area.x + area.width <= window->width);
    assert(area.y >= 0 && area.height > 0 && area.y + area.height <= window->height);
    canvas_moved(canvas, (struct motion){.kind = MOTION_CROP,
                                         .from = canvas_size(canvas),
                                         .to = {area.width, area.height},
                                         .area = area});
    window->x += geometry->flip_x ? window->width - area.x - area.width : area.x;
    window->y += geometry->flip_y ? window->height - area.y - area.height : area.y;
    window->width = area.width;
    window->height = area.height;
}

void canvas_flip(struct canvas *canvas, bool horizontal)
{
    *(horizontal ? &canvas->geometry.flip_x : &canvas->geometry.flip_y) ^= true;
    struct framing framing = canvas->framing;
    if (framing.top_left)
        framing.top_left[horizontal] = (horizontal ? framing.spare.width : framing.spare.height) -
                                       framing.top_left[horizontal];
    canvas_moved(canvas, (struct motion){.kind = horizontal ? MOTION_FLIP_ACROSS : MOTION_FLIP_DOWN,
                                         .from = canvas_size(canvas),
                                         .to = canvas_size(canvas)});
}

int canvas_resize(struct canvas *canvas, int64_t width, int64_t height,
                  struct resampling resampling, struct error *err)
{
    struct geometry *geometry = &canvas->geometry;
    if (canvas_check_size(width, height, err) < 0)
        return -1;
    if (width == geometry->window.width && height == geometry->window.height)
        return 0;
    /* A resize is not exactly symmetric, so a flip cannot wait until after it. */
    if (!only_cropped(geometry) && flatten(canvas, err) < 0)
        return -1;
    canvas_moved(canvas, (struct motion){.kind = MOTION_RESIZE,
                                         .from = canvas_size(canvas),
                                         .to = {(int)width, (int)height}});
    canvas->left += geometry->window.x;
    canvas->top += geometry->window.y;
    *geometry = (struct geometry){.in_width = geometry->window.width,
                                  .in_height = geometry->window.height,
                                  .width = (int)width,
                                  .height = (int)height,
                                  .filter = resampling.filter,
                                  .resizer = resampling.resizer,
                                  .window = {0, 0, (int)width, (int)height}};
    return 0;
}

int canvas_pad(struct canvas *canvas, const struct border *border, struct error *err)
{
    if (!(border->left | border->top | border->right | border->bottom))
        return 0;
    if (canvas->on_gpu)
        return record_border(canvas, border, err);
    struct planes in, out;
    if (canvas_peek(canvas, &in, err) < 0 ||
        canvas_new_pixels(canvas, (int64_t)in.width + border->left + border->right,
                          (int64_t)in.height + border->top + border->bottom, &out, err) < 0)
        return -1;
    pad_image(&out, &in, border->left, border->top, border->mode, border->fill);
    canvas_replace(canvas, &out);
    canvas_moved(canvas, (struct motion){.kind = MOTION_PAD,
                                         .from = {in.width, in.height},
                                         .to = {out.width, out.height},
                                         .area = {border->left, border->top, in.width, in.height},
                                         .pad_mode = border->mode,
                                         .fills_masks = border->fills_masks,
                                         .mask_fill = border->mask_fill});
    return 0;
}
