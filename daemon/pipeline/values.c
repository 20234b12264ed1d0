#include "daemon/pipeline/values.h"

void float_stage_init(struct float_stage *stage, const struct outlook *outlook)
{
    values_dsp_init(&stage->dsp, outlook->planning->cpu);
    store_init(&stage->expand, PIXEL_FLOAT32, LAYOUT_NCHW, (const float *)outlook->table, false);
    stage->expand.gray = outlook->gray;
}

void float_stage_prepare(struct float_stage *stage, struct outlook *outlook)
{
    float_stage_init(stage, outlook);
    outlook->has_values = true;
}

static bool is_whole(const struct geometry *geometry)
{
    return geometry->window.width == geometry->width &&
           geometry->window.height == geometry->height && !geometry->flip_x && !geometry->flip_y;
}

int canvas_values(struct canvas *canvas, const struct float_stage *stage, float **values,
                  struct error *err)
{
    if (!canvas->values.own || !is_whole(&canvas->geometry)) {
        struct size size = canvas_size(canvas);
        uint64_t count = (uint64_t)store_channels(&stage->expand) * size.width * size.height;
        float *data = arena_alloc(canvas->arena, count * sizeof(float), err);
        if (!data || canvas_store(canvas, &stage->expand, data, err) < 0)
            return -1;
        canvas->values = (struct values){data, &stage->dsp, true};
        canvas_reset(canvas, size.width, size.height);
    }
    *values = canvas->values.data;
    return 0;
}

/* Row `y` of the window. `flipped` has room for a row of each channel. */
static void find_row(const struct canvas *canvas, int channels, int y, float *flipped,
                     const float *rows[3])
{
    const struct geometry *geometry = &canvas->geometry;
    struct rect window = geometry->window;
    size_t line = window.y + (geometry->flip_y ? window.height - 1 - y : y);
    for (int c = 0; c < channels; c++, line += geometry->height, flipped += window.width) {
        rows[c] = canvas->values.data + line * geometry->width + window.x;
        if (geometry->flip_x) {
            canvas->values.dsp->reverse(rows[c], window.width, flipped);
            rows[c] = flipped;
        }
    }
}

int canvas_store_values(struct canvas *canvas, const struct store *store, void *out,
                        struct error *err)
{
    struct size size = canvas_size(canvas);
    struct arena_mark mark = canvas->arena->top;
    float *flipped = arena_alloc(canvas->arena, 3 * sizeof(float) * size.width, err);
    if (!flipped)
        return -1;
    size_t row_size = pixel_size(store->type) * size.width;
    for (int y = 0; y < size.height; y++) {
        const float *rows[3] = {0};
        find_row(canvas, store_channels(store), y, flipped, rows);
        canvas->values.dsp->store_row(store, rows, size.width,
                                      (uint8_t *)out + store_pixel_step(store) * size.width * y,
                                      row_size * size.height);
    }
    canvas->dsp->store_fence();
    arena_rewind(canvas->arena, mark);
    return 0;
}
