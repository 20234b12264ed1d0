#include "kernels/store.h"

#include <math.h>
#include <string.h>

#include "kernels/element.h"

/* How many floats to each side of an estimated term are tried. */
#define SEARCH_RADIUS 8

struct terms {
    float offset, scale, scale_rest;
};

/* What the SIMD kernels compute. fmaf has one right answer, whichever libm gives it. */
static float evaluate(const struct store *store, struct terms terms, float level)
{
    if (store->form == FORM_LINEAR)
        return fmaf(level, terms.scale, terms.offset);
    float x = fmaf(level, PER_LEVEL, level * store->unit_rest) + terms.offset;
    return fmaf(x, terms.scale, x * terms.scale_rest);
}

static bool equals_table(const struct store *store, int channel, struct terms terms)
{
    for (int level = 0; level < 256; level++) {
        float value = evaluate(store, terms, (float)level);
        /* The kernels save time on bfloat16 by rounding ties away from zero. */
        uint32_t element = store->type == PIXEL_BFLOAT16 ? (bits_of(value) + 0x8000) >> 16
                                                         : element_of(store->type, value);
        if (!isfinite(value) || element != store->bits[channel][level])
            return false;
    }
    return true;
}

/* The floats around `value`, nearest first, as `attempt` counts up from zero. */
static float near(double value, int attempt)
{
    uint32_t bits = bits_of((float)value) + (attempt & 1 ? -(attempt + 1) / 2 : attempt / 2);
    float result;
    memcpy(&result, &bits, sizeof result);
    return result;
}

/* Estimates the terms from the table's ends. FORM_NORMALIZE tries to recover the very mean and
 * deviation that made the table, and divides by multiplying with a reciprocal in two parts. */
static struct terms guess(const struct store *store, const float *table, int first, int second)
{
    double range = (double)table[255] - table[0];
    if (store->form == FORM_LINEAR)
        return (struct terms){near(table[0], second), near(range / 255, first), 0};
    if (store->unit_rest == PER_LEVEL_TO_256) {
        float factor = near(range * 256 / 255, first);
        return (struct terms){near((double)table[0] / factor, second), factor, 0};
    }
    double deviation = near(1 / range, first), scale = 1 / deviation;
    return (struct terms){near(table[0] * deviation, second), (float)scale,
                          (float)(scale - (float)scale)};
}

static bool fit_channel(struct store *store, int channel, const float *table)
{
    enum {
        ATTEMPTS = 2 * SEARCH_RADIUS + 1
    };
    for (int attempt = 0; attempt < ATTEMPTS * ATTEMPTS; attempt++) {
        struct terms terms = guess(store, table, attempt / ATTEMPTS, attempt % ATTEMPTS);
        if (!equals_table(store, channel, terms))
            continue;
        for (int i = channel; i < STORE_TERMS; i += 3) {
            store->offset[i] = terms.offset;
            store->scale[i] = terms.scale;
            store->scale_rest[i] = terms.scale_rest;
        }
        return true;
    }
    return false;
}

static bool fit(struct store *store, enum store_form form, float unit_rest, const float *table)
{
    store->form = form;
    store->unit_rest = unit_rest;
    return fit_channel(store, 0, table) && fit_channel(store, 1, table + 256) &&
           fit_channel(store, 2, table + 512);
}

void store_init(struct store *store, enum pixel_type type, enum pixel_layout layout,
                const float *table, bool shared)
{
    *store = (struct store){.type = type, .layout = layout, .shared = shared};
    for (int c = 0; c < 3; c++) {
        for (uint32_t level = 0; level < 256; level++)
            store->bits[c][level] = level;
        for (int level = 0; type != PIXEL_UINT8 && level < 256; level++)
            store->bits[c][level] = element_of(type, table[c * 256 + level]);
    }
    if (type == PIXEL_UINT8 ||
        !(fit(store, FORM_LINEAR, 0, table) || fit(store, FORM_NORMALIZE, PER_LEVEL_REST, table) ||
          fit(store, FORM_NORMALIZE, 0, table) ||
          fit(store, FORM_NORMALIZE, PER_LEVEL_TO_256, table)))
        store->form = FORM_TABLE;
}

static inline void look_up(const uint32_t *bits, const uint8_t *in, int width, uint8_t *out,
                           size_t size, size_t step)
{
    for (int x = 0; x < width; x++, out += step) {
        if (size == 4)
            *(uint32_t *)out = bits[in[x]];
        else if (size == 2)
            *(uint16_t *)out = bits[in[x]];
        else
            *out = in[x];
    }
}

void store_row_c(const struct store *store, const uint8_t *const in[3], int width, void *out,
                 size_t plane_size)
{
    size_t size = pixel_size(store->type);
    bool planar = store->layout == LAYOUT_NCHW;
    for (int c = 0; c < 3; c++)
        look_up(store->bits[c], in[c], width, (uint8_t *)out + c * (planar ? plane_size : size),
                size, planar ? size : 3 * size);
}

void store_gray_row(const struct store *store, const uint8_t *in, int width, void *out)
{
    size_t size = pixel_size(store->type);
    look_up(store->bits[0], in, width, out, size, size);
}
