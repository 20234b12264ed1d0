/* The grey, the saturation and the added noise of struct spaces_dsp, at either width. */
#pragma once

#include "kernels/spaces/dsp.h"
#include "kernels/x86/either_width.h"

/* gray_of(), in the order that join_quarters() takes. The rounding is the weight of a fourth level,
 * which is 1. */
static inline void gray_quarters(const vector rgb[3], vector grays[4])
{
    vector first = V(set1_epi32)(GRAY_GREEN << 16 | GRAY_RED);
    vector second = V(set1_epi32)(1 << (GRAY_BITS - 1) << 16 | GRAY_BLUE);
    for (int q = 0; q < 4; q++) {
        vector red_green = half_as_words(byte_pairs(rgb[0], rgb[1], q / 2), q % 2);
        vector blue_one = half_as_words(byte_pairs(rgb[2], bytes_of(1), q / 2), q % 2);
        grays[q] = V(srli_epi32)(
            V(add_epi32)(V(madd_epi16)(red_green, first), V(madd_epi16)(blue_one, second)),
            GRAY_BITS);
    }
}

static void gray_simd(uint8_t *const rgb[3], uint8_t *out, size_t count)
{
    const uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
    size_t i = 0;
    for (; i + WIDTH <= count; i += WIDTH) {
        vector levels[3] = {load(red + i), load(green + i), load(blue + i)}, grays[4];
        gray_quarters(levels, grays);
        store(out + i, join_quarters(grays));
    }
    spaces_dsp_c.gray(PLANES_FROM(rgb, i), out + i, count - i);
}

static void saturate_simd(uint8_t *const rgb[3], size_t count, float factor, float rest)
{
    uint8_t *at[3] = {rgb[0], rgb[1], rgb[2]};
    size_t i = 0;
    for (; i + WIDTH <= count; i += WIDTH) {
        vector levels[3] = {load(at[0] + i), load(at[1] + i), load(at[2] + i)}, grays[4], mixed[4];
        gray_quarters(levels, grays);
        for (int c = 0; c < 3; c++) {
            for (int q = 0; q < 4; q++)
                mixed[q] =
                    V(cvtps_epi32)(V(fmadd_ps)(quarter_as_floats(levels[c], q), V(set1_ps)(factor),
                                               V(cvtepi32_ps)(grays[q]) * rest));
            store(at[c] + i, join_quarters(mixed));
        }
    }
    spaces_dsp_c.saturate(PLANES_FROM(rgb, i), count - i, factor, rest);
}

static void add_noise_simd(uint8_t *levels, size_t count, const float *noise, float mean,
                           float deviation)
{
    for (; count >= WIDTH; count -= WIDTH, levels += WIDTH, noise += WIDTH) {
        vector sums[4];
        for (int q = 0; q < 4; q++) {
            floats change = mean + deviation * V(loadu_ps)(noise + q * WIDTH / 4);
            sums[q] = V(add_epi32)(load_as_ints(levels + q * WIDTH / 4), V(cvttps_epi32)(change));
        }
        store(levels, in_order(join_quarters(sums)));
    }
    spaces_dsp_c.add_noise(levels, count, noise, mean, deviation);
}
