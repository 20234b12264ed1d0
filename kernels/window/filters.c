#include "kernels/window/filters.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

#include "kernels/pad.h"

/* One plane on its way through a filter. Its rows and columns are counted from the border's. */
struct pass {
    const struct window_dsp *dsp;
    const struct window *window;
    const uint8_t *levels;
    ptrdiff_t stride;
    int width, height, radius;
    enum pad_mode mode;
    int before[MAX_WINDOW / 2], after[MAX_WINDOW / 2]; /* the columns that the borders copy */
};

/* `row` points at the first value after the left border. */
#define FILL_BORDERS(pass, row)                             \
    for (int i = 0; i < (pass)->radius; i++) {              \
        (row)[-1 - i] = (row)[(pass)->before[i]];           \
        (row)[(pass)->width + i] = (row)[(pass)->after[i]]; \
    }

/* Values in a row with its borders, and room for kernels to overrun. Of floats it is an odd number
 * of cache lines, so that rows do not compete for the cache's sets. */
static size_t pitch_of(int width, int size)
{
    return (((size_t)width + size + 2 * WINDOW_STEP + 15) / 16 | 1) * 16;
}

/* A median works on copies of so many rows, which for small windows stay in the first cache. */
static int strip_height(int size)
{
    return 8 * size;
}

uint64_t window_scratch_size(const struct window *window, int width, int height)
{
    uint64_t pitch = pitch_of(width, window->size);
    if (window->kind == WINDOW_MEDIAN)
        return pitch *
               (MEDIAN_SCRATCH_PER_COLUMN + MIN(height, strip_height(window->size)) + window->size);
    return pitch * sizeof(float) * (window->kind == WINDOW_BOX ? 1 : window->size + 1);
}

static const uint8_t *row_at(const struct pass *pass, int y)
{
    return pass->levels + pad_source(y - pass->radius, pass->height, pass->mode) * pass->stride;
}

static void filter_box(const struct pass *pass, uint8_t *out, uint16_t *sums)
{
    int size = pass->window->size;
    size_t pitch = pitch_of(pass->width, size);
    const uint8_t *zeros = (const uint8_t *)(sums + pitch);
    memset(sums, 0, 3 * pitch);
    for (int y = 0; y < pass->height + size - 1; y++) {
        pass->dsp->slide(sums + pass->radius, row_at(pass, y),
                         y < size ? zeros : row_at(pass, y - size), pass->width);
        if (y < size - 1)
            continue;
        FILL_BORDERS(pass, sums + pass->radius)
        pass->dsp->box(sums, size, out, pass->width);
        out += pass->width;
    }
}

static void filter_median(const struct pass *pass, uint8_t *out, uint8_t *scratch)
{
    int size = pass->window->size;
    ptrdiff_t pitch = pitch_of(pass->width, size);
    struct median_input in = {scratch + pitch * MEDIAN_SCRATCH_PER_COLUMN, pitch, size, scratch};
    for (int top = 0; top < pass->height; top += strip_height(size)) {
        int height = MIN(pass->height - top, strip_height(size));
        for (int y = 0; y < height + size - 1; y++) {
            uint8_t *row = in.levels + y * pitch + pass->radius;
            memcpy(row, row_at(pass, top + y), pass->width);
            FILL_BORDERS(pass, row)
        }
        pass->dsp->median(&in, out + (size_t)top * pass->width, pass->width, height);
    }
}

static void widen_row(const struct pass *pass, int y, float *row)
{
    pass->dsp->widen(row_at(pass, y), row + pass->radius, pass->width);
    FILL_BORDERS(pass, row + pass->radius)
}

/* The scratch has a ring of `size` rows of floats, and one more row for a pass across. */
static void filter_weighted(const struct pass *pass, uint8_t *out, float *scratch)
{
    const struct window *window = pass->window;
    bool separable = window->kind == WINDOW_SEPARABLE;
    int size = window->size;
    assert(size >= 1 && size <= MAX_WINDOW);
    size_t pitch = pitch_of(pass->width, size);
    memset(scratch, 0, (size + 1) * pitch * sizeof(float)); /* overruns meet no slow subnormals */
    int indent = -pass->radius & 15;                        /* aligns what follows a left border */
    float *ring[2 * MAX_WINDOW], *line = scratch + size * pitch + indent;
    struct terms down = {.count = separable ? size : window->count, .halves_up = window->halves_up};
    memcpy(down.weights, window->weights, down.count * sizeof(float));
    struct terms across = down;
    for (int i = 0; i < size; i++) {
        ring[i] = ring[size + i] = scratch + i * pitch + (separable ? 0 : indent);
        across.rows[i] = line + i;
    }
    for (int y = 0, newest = 0; y < pass->height + size - 1; y++) {
        widen_row(pass, y, separable ? line : ring[newest]);
        if (separable)
            pass->dsp->sum_to_floats(&across, ring[newest], pass->width);
        newest = newest + 1 < size ? newest + 1 : 0;
        if (y < size - 1)
            continue;
        for (int t = 0; t < down.count; t++)
            down.rows[t] =
                separable ? ring[newest + t] : ring[newest + window->rows[t]] + window->columns[t];
        pass->dsp->sum_to_levels(&down, out, pass->width);
        out += pass->width;
    }
}

void window_filter(const struct window_dsp *dsp, const struct window *window,
                   const struct planes *in, int channel, uint8_t *out, void *scratch)
{
    struct pass pass = {.dsp = dsp,
                        .window = window,
                        .levels = in->data[channel],
                        .stride = in->stride,
                        .width = in->width,
                        .height = in->height,
                        .radius = window->size / 2,
                        .mode = window->kind == WINDOW_MEDIAN ? PAD_EDGE : PAD_REFLECT};
    for (int i = 0; i < pass.radius; i++) {
        pass.before[i] = pad_source(-1 - i, pass.width, pass.mode);
        pass.after[i] = pad_source(pass.width + i, pass.width, pass.mode);
    }
    if (window->kind == WINDOW_BOX)
        filter_box(&pass, out, scratch);
    else if (window->kind == WINDOW_MEDIAN)
        filter_median(&pass, out, scratch);
    else
        filter_weighted(&pass, out, scratch);
}
