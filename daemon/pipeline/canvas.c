#include "daemon/pipeline/canvas.h"

#include <assert.h>
#include <inttypes.h>

static void reset(struct canvas *canvas, int width, int height)
{
    canvas->left = canvas->top = 0;
    canvas->geometry = (struct geometry){.in_width = width,
                                         .in_height = height,
                                         .width = width,
                                         .height = height,
                                         .window = {0, 0, width, height}};
}

void canvas_init(struct canvas *canvas, struct decoder *decoder, bool reduce)
{
    *canvas = (struct canvas){.arena = decoder->arena, .dsp = decoder->dsp, .decoder = decoder};
    reset(canvas, decoder->width, decoder->height);
    canvas->most_halvings = reduce ? decoder->most_halvings : 0;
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
 * Then no edge moves by more than a quarter of an output pixel. Returns the halvings. */
static int reduce(struct canvas *canvas)
{
    struct geometry *geometry = &canvas->geometry;
    int halvings = geometry->filter == FILTER_NEAREST ? 0 : canvas->most_halvings;
    while (halvings > 0 && (geometry->in_width >> halvings < 2 * geometry->width ||
                            geometry->in_height >> halvings < 2 * geometry->height))
        halvings--;
    halve_span(&canvas->left, &geometry->in_width, halvings);
    halve_span(&canvas->top, &geometry->in_height, halvings);
    return halvings;
}

int canvas_store(struct canvas *canvas, const struct store *store, void *out, struct error *err)
{
    int halvings = canvas->decoder ? reduce(canvas) : 0;
    int channels = canvas->decoder ? canvas->decoder->channels : canvas->pixels.channels;
    void *scratch = arena_alloc(canvas->arena, render_size(&canvas->geometry, channels), err);
    if (!scratch)
        return -1;
    struct render *render =
        render_begin(scratch, canvas->dsp, &canvas->geometry, channels, store, out);
    struct rect area = geometry_footprint(&canvas->geometry);
    area.x += canvas->left;
    area.y += canvas->top;
    if (canvas->decoder)
        return decoder_read(TAKE(canvas->decoder), halvings, area,
                            (struct row_sink){take_rows, render}, err);

    struct planes part = canvas->pixels;
    for (int c = 0; c < channels; c++)
        part.data[c] += area.y * part.stride + area.x;
    part.width = area.width;
    part.height = area.height;
    render_rows(render, &part);
    return 0;
}

static int check_size(int64_t width, int64_t height, struct error *err)
{
    if (width < 1 || height < 1 || width > MAX_SIDE || height > MAX_SIDE)
        return error_set(err, ERROR_SAMPLE,
                         "the image would become %" PRId64 " x %" PRId64
                         " pixels, and a side must be 1 to %d",
                         width, height, MAX_SIDE);
    return 0;
}

static int new_planes(struct canvas *canvas, struct size size, struct planes *planes,
                      struct error *err)
{
    uint64_t area = (uint64_t)size.width * size.height;
    uint8_t *data = arena_alloc(canvas->arena, 3 * area, err);
    if (!data)
        return -1;
    *planes = (struct planes){
        {data, data + area, data + 2 * area}, size.width, size.width, size.height, 3};
    return 0;
}

/* Makes the pixels that the description stands for, and starts a new description on them. */
static int flatten(struct canvas *canvas, struct error *err)
{
    struct planes flat;
    struct store levels;
    store_init(&levels, PIXEL_UINT8, LAYOUT_NCHW, NULL, false);
    if (new_planes(canvas, canvas_size(canvas), &flat, err) < 0 ||
        canvas_store(canvas, &levels, flat.data[0], err) < 0)
        return -1;
    canvas->pixels = flat;
    reset(canvas, flat.width, flat.height);
    return 0;
}

void canvas_crop(struct canvas *canvas, struct rect area)
{
    struct geometry *geometry = &canvas->geometry;
    struct rect *window = &geometry->window;
    assert(area.x >= 0 && area.width > 0 && area.x + area.width <= window->width);
    assert(area.y >= 0 && area.height > 0 && area.y + area.height <= window->height);
    window->x += geometry->flip_x ? window->width - area.x - area.width : area.x;
    window->y += geometry->flip_y ? window->height - area.y - area.height : area.y;
    window->width = area.width;
    window->height = area.height;
}

void canvas_flip(struct canvas *canvas, bool horizontal)
{
    *(horizontal ? &canvas->geometry.flip_x : &canvas->geometry.flip_y) ^= true;
}

int canvas_resize(struct canvas *canvas, int64_t width, int64_t height,
                  struct resampling resampling, struct error *err)
{
    struct geometry *geometry = &canvas->geometry;
    if (check_size(width, height, err) < 0)
        return -1;
    if (width == geometry->window.width && height == geometry->window.height)
        return 0;
    /* A resize is not exactly symmetric, so a flip cannot wait until after it. */
    bool resized = geometry->width != geometry->in_width || geometry->height != geometry->in_height;
    if ((resized || geometry->flip_x || geometry->flip_y) && flatten(canvas, err) < 0)
        return -1;
    canvas->left += geometry->window.x;
    canvas->top += geometry->window.y;
    *geometry = (struct geometry){.in_width = geometry->window.width,
                                  .in_height = geometry->window.height,
                                  .width = (int)width,
                                  .height = (int)height,
                                  .filter = resampling.filter,
                                  .pass_order = resampling.pass_order,
                                  .window = {0, 0, (int)width, (int)height}};
    return 0;
}

int canvas_pad(struct canvas *canvas, const struct border *border, struct error *err)
{
    if (!(border->left | border->top | border->right | border->bottom))
        return 0;
    struct size size = canvas_size(canvas);
    size.width += border->left + border->right;
    size.height += border->top + border->bottom;
    struct planes padded;
    if (check_size(size.width, size.height, err) < 0 || flatten(canvas, err) < 0 ||
        new_planes(canvas, size, &padded, err) < 0)
        return -1;
    pad_image(&padded, &canvas->pixels, border->left, border->top, border->mode, border->fill);
    canvas->pixels = padded;
    reset(canvas, size.width, size.height);
    return 0;
}
