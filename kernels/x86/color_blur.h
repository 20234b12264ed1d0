/* The kernels of struct blur_dsp at either width. */
#pragma once

#include "kernels/color/blur.h"
#include "kernels/x86/either_width.h"

static inline vector add_levels(vector a, vector b, int half)
{
    return weigh_bytes(byte_pairs(a, b, half), 1, 1);
}

/* The middle level plus outer * (both neighbours - twice itself), modulo 256. */
static inline vector narrow_box(struct box_filter box, const uint8_t *in, ptrdiff_t step)
{
    vector middle = load(in), before = load(in - step), after = load(in + step), halves[2];
    for (int half = 0; half < 2; half++) {
        vector curve =
            V(sub_epi16)(add_levels(before, after, half), add_levels(middle, middle, half));
        vector high = V(mullo_epi16)(curve, words_of(weight_high((int32_t)box.outer)));
        vector low = V(mulhi_epi16)(curve, words_of(weight_low((int32_t)box.outer)));
        halves[half] = V(srli_epi16)(V(add_epi16)(V(add_epi16)(high, low), words_of(128)), 8);
    }
    return V(add_epi8)(middle, V(packus_epi16)(halves[0], halves[1]));
}

/* box_level(), with each weight split as dsp.h describes. */
static inline vector weigh_box(struct box_filter box, vector inner, vector outer)
{
    vector lows = V(set1_epi32)((int)((uint16_t)box.inner | box.outer << 16)), carries[2];
    for (int half = 0; half < 2; half++)
        carries[half] = V(srai_epi32)(V(madd_epi16)(word_pairs(inner, outer, half), lows), 16);
    vector high = V(add_epi16)(V(mullo_epi16)(inner, words_of((int)(box.inner + 0x8000) >> 16)),
                               V(mullo_epi16)(outer, words_of(weight_high((int32_t)box.outer))));
    vector sum = V(add_epi16)(high, V(packs_epi32)(carries[0], carries[1]));
    return V(srli_epi16)(V(add_epi16)(sum, words_of(128)), 8);
}

SPECIALISED vector wide_box(struct box_filter box, int radius, const uint8_t *in, ptrdiff_t step)
{
    vector sums[2] = {half_as_words(load(in), 0), half_as_words(load(in), 1)};
    for (int k = 1; k <= radius; k++)
        for (int half = 0; half < 2; half++)
            sums[half] = V(add_epi16)(sums[half],
                                      add_levels(load(in - k * step), load(in + k * step), half));
    vector before = load(in - (radius + 1) * step), after = load(in + (radius + 1) * step);
    return V(packus_epi16)(weigh_box(box, sums[0], add_levels(before, after, 0)),
                           weigh_box(box, sums[1], add_levels(before, after, 1)));
}

SPECIALISED void box_rows(struct box_filter box, struct box_pass pass, bool narrow, int radius)
{
    for (int y = 0; y < pass.height; y++, pass.in += pass.in_stride, pass.out += pass.out_stride)
        for (ptrdiff_t x = 0; x < pass.width; x += WIDTH)
            store(pass.out + x, narrow ? narrow_box(box, pass.in + x, pass.step)
                                       : wide_box(box, radius, pass.in + x, pass.step));
}

/* The usual deviations, up to 2.4, have a radius of 0 or 1. */
static void box_simd(struct box_filter box, struct box_pass pass)
{
    if (box.narrow)
        box_rows(box, pass, true, 0);
    else if (box.radius == 1)
        box_rows(box, pass, false, 1);
    else
        box_rows(box, pass, false, box.radius);
}

#define FLOATS (WIDTH / 4)

static void gaussian_down_simd(const struct gaussian *gaussian, const uint8_t *const *rows,
                               float *out, int width)
{
    for (int x = 0; x < width; x += WIDTH) {
        floats sums[4];
        for (int i = 0; i < 4; i++)
            sums[i] = V(cvtepi32_ps)(load_as_ints(rows[0] + x + i * FLOATS)) * gaussian->weights[0];
        for (int k = 1; k <= gaussian->radius; k++)
            for (int i = 0; i < 4; i++) {
                vector pair = V(add_epi32)(load_as_ints(rows[-k] + x + i * FLOATS),
                                           load_as_ints(rows[k] + x + i * FLOATS));
                sums[i] += V(cvtepi32_ps)(pair) * gaussian->weights[k];
            }
        for (int i = 0; i < 4; i++)
            V(storeu_ps)(out + x + i * FLOATS, sums[i]);
    }
}

static void gaussian_across_simd(const struct gaussian *gaussian, const float *in, uint8_t *out,
                                 int width)
{
    for (int x = 0; x < width; x += WIDTH, in += WIDTH) {
        floats sums[4];
        vector levels[4];
        for (int i = 0; i < 4; i++)
            sums[i] = V(loadu_ps)(in + i * FLOATS) * gaussian->weights[0];
        for (int k = 1; k <= gaussian->radius; k++)
            for (int i = 0; i < 4; i++)
                sums[i] += (V(loadu_ps)(in + i * FLOATS - k) + V(loadu_ps)(in + i * FLOATS + k)) *
                           gaussian->weights[k];
        /* Beside 2^23, a float is rounded to a whole number, which its low byte then holds. */
        for (int i = 0; i < 4; i++)
            levels[i] = (vector)(sums[i] + 0x1p23F) & V(set1_epi32)(255);
        store(out + x, in_order(join_quarters(levels)));
    }
}

static const struct blur_dsp blur_dsp_simd = {box_simd, gaussian_down_simd, gaussian_across_simd};
