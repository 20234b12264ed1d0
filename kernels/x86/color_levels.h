/* The kernels of struct color_dsp at either width, except for the look-up and the hue. */
#pragma once

#include "kernels/color/dsp.h"
#include "kernels/x86/either_width.h"

static void extremes_simd(const uint8_t *levels, size_t count, uint8_t range[2])
{
    vector least = bytes_of(range[0]), most = bytes_of(range[1]);
    for (; count >= WIDTH; count -= WIDTH, levels += WIDTH) {
        least = V(min_epu8)(least, load(levels));
        most = V(max_epu8)(most, load(levels));
    }
    uint8_t lows[WIDTH], highs[WIDTH];
    store(lows, least);
    store(highs, most);
    for (int i = 0; i < WIDTH; i++) {
        range[0] = lows[i] < range[0] ? lows[i] : range[0];
        range[1] = highs[i] > range[1] ? highs[i] : range[1];
    }
    color_dsp_c.extremes(levels, count, range);
}

static uint64_t sum_simd(const uint8_t *levels, size_t count)
{
    vector sums = bytes_of(0);
    for (; count >= WIDTH; count -= WIDTH, levels += WIDTH)
        sums = V(add_epi64)(sums, V(sad_epu8)(load(levels), bytes_of(0)));
    uint64_t parts[WIDTH / 8], sum = color_dsp_c.sum(levels, count);
    store(parts, sums);
    for (int i = 0; i < WIDTH / 8; i++)
        sum += parts[i];
    return sum;
}

static void fold_simd(uint8_t *levels, size_t count, int threshold, uint8_t mask)
{
    vector flip = bytes_of(threshold > 255 ? 0 : 255);
    for (; count >= WIDTH; count -= WIDTH, levels += WIDTH) {
        vector in = load(levels);
        flags high = equal(V(max_epu8)(in, bytes_of(threshold)), in);
        store(levels, choose(high, in ^ flip, in) & bytes_of(mask));
    }
    color_dsp_c.fold(levels, count, threshold, mask);
}

/* Each weight is split as 256 * high + low, and green's between the two pairs. */
static inline vector luma_vector(vector r, vector g, vector b)
{
    vector halves[2];
    for (int half = 0; half < 2; half++) {
        vector rg = byte_pairs(r, g, half), bg = byte_pairs(b, g, half);
        vector high = V(add_epi16)(weigh_bytes(rg, 77, 51), weigh_bytes(bg, 29, 99));
        vector low = V(add_epi16)(weigh_bytes(rg, -117, 70), weigh_bytes(bg, 47, 0));
        vector rounded = V(srli_epi16)(low ^ words_of(0x8000), 8);
        halves[half] = V(srli_epi16)(V(add_epi16)(high, rounded), 8);
    }
    return V(packus_epi16)(halves[0], halves[1]);
}

static inline vector tensor_luma_vector(vector r, vector g, vector b)
{
    vector quarters[4];
    for (int i = 0; i < 4; i++) {
        floats sum = quarter_as_floats(r, i) * 0.2989F;
        sum = V(fmadd_ps)(quarter_as_floats(g, i), V(set1_ps)(0.587F), sum);
        sum = V(fmadd_ps)(quarter_as_floats(b, i), V(set1_ps)(0.114F), sum);
        quarters[i] = V(cvttps_epi32)(sum);
    }
    return join_quarters(quarters);
}

static void luma_simd(uint8_t *const rgb[3], uint8_t *out, size_t count, bool tensor)
{
    uint8_t *r = rgb[0], *g = rgb[1], *b = rgb[2];
    size_t i = 0;
    for (; tensor && i + WIDTH <= count; i += WIDTH)
        store(out + i, tensor_luma_vector(load(r + i), load(g + i), load(b + i)));
    for (; i + WIDTH <= count; i += WIDTH)
        store(out + i, luma_vector(load(r + i), load(g + i), load(b + i)));
    color_dsp_c.luma((uint8_t *[]){r + i, g + i, b + i}, out + i, count - i, tensor);
}

static inline vector blend_fixed(vector levels, vector base, struct blend blend)
{
    vector halves[2];
    for (int half = 0; half < 2; half++) {
        vector pairs = byte_pairs(levels, base, half);
        halves[half] =
            V(add_epi16)(weigh_bytes(pairs, blend.whole, 1 - blend.whole),
                         V(mulhi_epi16)(weigh_bytes(pairs, 1, -1), words_of(blend.fraction)));
    }
    return V(packus_epi16)(halves[0], halves[1]);
}

SPECIALISED void blend_floats(uint8_t *levels, const uint8_t *bases, size_t count,
                              struct blend blend, enum blend_form form)
{
    floats rest = V(set1_ps)(blend.rest);
    for (size_t i = 0; i < count; i += WIDTH) {
        vector quarters[4];
        for (int k = 0; k < 4; k++) {
            floats level = quarter_as_floats(load(levels + i), k);
            floats base = quarter_as_floats(load(bases + i), k);
            if (form == BLEND_PILLOW)
                level = base + blend.factor * (level - base);
            else if (form == BLEND_TENSOR)
                level = V(fmadd_ps)(base, rest, level * blend.factor);
            else
                level = V(fmadd_ps)(base - level, rest, level);
            quarters[k] = V(cvttps_epi32)(level);
        }
        store(levels + i, join_quarters(quarters));
    }
}

static void blend_simd(uint8_t *levels, const uint8_t *base, size_t count, struct blend blend)
{
    size_t whole = count - count % WIDTH;
    if (blend.fixed)
        for (size_t i = 0; i < whole; i += WIDTH)
            store(levels + i, blend_fixed(load(levels + i), load(base + i), blend));
    else if (blend.form == BLEND_PILLOW)
        blend_floats(levels, base, whole, blend, BLEND_PILLOW);
    else if (blend.form == BLEND_TENSOR)
        blend_floats(levels, base, whole, blend, BLEND_TENSOR);
    else
        blend_floats(levels, base, whole, blend, BLEND_TENSOR_SHARPNESS);
    color_dsp_c.blend(levels + whole, base + whole, count - whole, blend);
}

/* Even and odd pixels are summed apart, which needs no unpacking. */
static void smooth_simd(const uint8_t *in, ptrdiff_t stride, uint8_t *out, size_t count)
{
    for (; count >= WIDTH; count -= WIDTH, in += WIDTH, out += WIDTH) {
        vector even = words_of(6), odd = even, thirteenth = words_of(65536 / 13 + 1);
        for (int y = -1; y <= 1; y++) {
            vector left = load(in + y * stride - 1), right = load(in + y * stride + 1);
            int middle = y == 0 ? 5 : 1;
            even = V(add_epi16)(even,
                                V(add_epi16)(weigh_bytes(left, 1, middle), right & words_of(255)));
            odd = V(add_epi16)(odd,
                               V(add_epi16)(weigh_bytes(right, middle, 1), V(srli_epi16)(left, 8)));
        }
        store(out,
              V(mulhi_epu16)(even, thirteenth) | V(slli_epi16)(V(mulhi_epu16)(odd, thirteenth), 8));
    }
    color_dsp_c.smooth(in, stride, out, count);
}

static inline void color_dsp_init_levels(struct color_dsp *dsp)
{
    dsp->extremes = extremes_simd;
    dsp->sum = sum_simd;
    dsp->fold = fold_simd;
    dsp->luma = luma_simd;
    dsp->blend = blend_simd;
    dsp->smooth = smooth_simd;
}
