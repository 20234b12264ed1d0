/* The linear filters of struct window_dsp, at either width. */
#pragma once

#include "kernels/window/dsp.h"
#include "kernels/x86/either_width.h"

#define LANES (WIDTH / 4)
#define MAX_NARROW_BOX 15 /* whose sums fit in 16 bits */

static void widen_simd(const uint8_t *levels, float *out, int width)
{
    for (ptrdiff_t x = 0; x < width; x += WIDTH)
        for (int i = 0; i < WIDTH; i += LANES)
            V(storeu_ps)(out + x + i, V(cvtepi32_ps)(load_as_ints(levels + x + i)));
}

SPECIALISED void sum_vectors(const struct terms *terms, ptrdiff_t x, int vectors, floats *sums)
{
    for (int i = 0; i < vectors; i++)
        sums[i] = V(setzero_ps)();
    for (int t = 0; t < terms->count; t++) {
        floats weight = V(set1_ps)(terms->weights[t]);
        const float *row = terms->rows[t] + x;
        __asm__("" : "+r"(row)); /* or the compiler keeps an index for each vector */
        for (int i = 0; i < vectors; i++)
            sums[i] = V(fmadd_ps)(weight, V(loadu_ps)(row + LANES * i), sums[i]);
    }
}

SPECIALISED void store_floats(const struct terms *terms, ptrdiff_t x, int vectors, float *out)
{
    floats sums[8];
    sum_vectors(terms, x, vectors, sums);
#pragma GCC unroll 8
    for (int i = 0; i < vectors; i++)
        V(storeu_ps)(out + x + LANES * i, sums[i]);
}

/* Eight sums at a time hide the latency of a multiply-add. */
static void sum_to_floats_simd(const struct terms *terms, float *out, int width)
{
    ptrdiff_t x = 0;
    for (; x + WIDTH < width; x += 2 * WIDTH)
        store_floats(terms, x, 8, out);
    if (x < width)
        store_floats(terms, x, 4, out);
}

SPECIALISED void store_levels(const struct terms *terms, ptrdiff_t x, int vectors, uint8_t *out)
{
    floats sums[8];
    vector rounded[8];
    sum_vectors(terms, x, vectors, sums);
    if (terms->halves_up)
        for (int i = 0; i < vectors; i++)
            sums[i] = floor_floats(sums[i] + 0.5f);
    for (int i = 0; i < vectors; i++)
        rounded[i] = V(cvtps_epi32)(sums[i]);
    for (int i = 0; i < vectors; i += 4)
        store(out + x + LANES * i, in_order(join_quarters(rounded + i)));
}

static void sum_to_levels_simd(const struct terms *terms, uint8_t *out, int width)
{
    ptrdiff_t x = 0;
    for (; x + WIDTH < width; x += 2 * WIDTH)
        store_levels(terms, x, 8, out);
    if (x < width)
        store_levels(terms, x, 4, out);
}

static void slide_simd(uint16_t *sums, const uint8_t *entering, const uint8_t *leaving, int width)
{
    for (ptrdiff_t x = 0; x < width; x += WIDTH / 2) {
        vector change = V(sub_epi16)(load_as_words(entering + x), load_as_words(leaving + x));
        store(sums + x, V(add_epi16)(load(sums + x), change));
    }
}

/* An odd area has no ties, and this reciprocal divides every sum that can occur exactly. */
static void narrow_box(const uint16_t *sums, int size, uint8_t *out, int width)
{
    int area = size * size, bits = 31 - __builtin_clz(area);
    vector reciprocal = words_of((1 << (16 + bits)) / area + 1), shift = words_of(1 << (16 - bits));
    for (ptrdiff_t x = 0; x < width; x += WIDTH) {
        vector low = words_of(area / 2), high = low;
        for (const uint16_t *column = sums + x; column < sums + x + size; column++) {
            low = V(add_epi16)(low, load(column));
            high = V(add_epi16)(high, load(column + WIDTH / 2));
        }
        low = V(mulhi_epu16)(V(mulhi_epu16)(low, reciprocal), shift);
        high = V(mulhi_epu16)(V(mulhi_epu16)(high, reciprocal), shift);
        store(out + x, halves_in_order(V(packus_epi16)(low, high)));
    }
}

static void box_simd(const uint16_t *sums, int size, uint8_t *out, int width)
{
    (size > 1 && size <= MAX_NARROW_BOX ? narrow_box : wide_box_avx2)(sums, size, out, width);
}

static void window_dsp_init_sums(struct window_dsp *dsp)
{
    dsp->widen = widen_simd;
    dsp->sum_to_floats = sum_to_floats_simd;
    dsp->sum_to_levels = sum_to_levels_simd;
    dsp->slide = slide_simd;
    dsp->box = box_simd;
}
