/* The photometric kernels in plain C. */
#include "kernels/color/dsp.h"

#include <string.h>

#include "kernels/color/hue.h"
#include "kernels/cpu.h"

#define LARGEST_FACTOR 1e6 /* keeps a blend inside an int, and already saturates it */
#define LARGEST_WHOLE 64   /* keeps it inside 16 bits */

/* Whether Pillow's floats give the floor of every difference times scale / 65536. They may not if
 * a product is so near below a whole number that adding the base rounds it up. */
static bool floors_agree(float factor, int scale)
{
    int misses = 0;
    for (int difference = -255; difference <= 256; difference++) {
        float excess = factor * (float)difference - (float)(difference * scale >> 16);
        misses += (excess < 0) | (excess >= 1 - 0x1p-16F);
    }
    return misses == 0;
}

struct blend blend_of(double factor, enum blend_form form)
{
    factor = fmin(fmax(factor, -LARGEST_FACTOR), LARGEST_FACTOR);
    return (struct blend){.form = form, .factor = (float)factor, .rest = (float)(1 - factor)};
}

/* Two fractions with denominators up to 255 are more than 1 / 65536 apart. So one of the two scales
 * around a factor floors as it does, unless the factor all but equals such a fraction. */
struct blend blend_plan(double factor, enum blend_form form)
{
    struct blend blend = blend_of(factor, form);
    if (form != BLEND_PILLOW || fabs(factor) > LARGEST_WHOLE)
        return blend;
    int scale = (int)floorf(blend.factor * 65536);
    blend.fixed = floors_agree(blend.factor, scale) || floors_agree(blend.factor, ++scale);
    blend.whole = (int8_t)((scale + 32768) >> 16);
    blend.fraction = (int16_t)scale;
    return blend;
}

static void look_up_c(const uint8_t *in, uint8_t *out, size_t count, const uint8_t table[256])
{
    for (size_t i = 0; i < count; i++)
        out[i] = table[in[i]];
}

/* Neighbours are often equal, so each of four has counters of its own. No vector does better. */
static void histogram_c(const uint8_t *levels, size_t count, uint32_t counts[256])
{
    uint32_t parts[4][256] = {0};
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        uint32_t four;
        memcpy(&four, levels + i, sizeof(four));
        for (int part = 0; part < 4; part++)
            parts[part][four >> 8 * part & 255]++;
    }
    for (; i < count; i++)
        counts[levels[i]]++;
    for (int level = 0; level < 256; level++)
        counts[level] += parts[0][level] + parts[1][level] + parts[2][level] + parts[3][level];
}

static void extremes_c(const uint8_t *levels, size_t count, uint8_t range[2])
{
    uint8_t least = range[0], most = range[1];
    for (size_t i = 0; i < count; i++) {
        least = levels[i] < least ? levels[i] : least;
        most = levels[i] > most ? levels[i] : most;
    }
    range[0] = least;
    range[1] = most;
}

static uint64_t sum_c(const uint8_t *levels, size_t count)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += levels[i];
    return sum;
}

static void fold_c(uint8_t *levels, size_t count, int threshold, uint8_t mask)
{
    for (size_t i = 0; i < count; i++)
        levels[i] = fold_level(levels[i], threshold, mask);
}

static void luma_c(uint8_t *const rgb[3], uint8_t *out, size_t count, bool tensor)
{
    const uint8_t *r = rgb[0], *g = rgb[1], *b = rgb[2];
    for (size_t i = 0; i < count; i++)
        out[i] = tensor ? tensor_luma_level(r[i], g[i], b[i]) : luma_level(r[i], g[i], b[i]);
}

static void blend_c(uint8_t *levels, const uint8_t *base, size_t count, struct blend blend)
{
    for (size_t i = 0; i < count; i++)
        levels[i] = blend_level(blend, base[i], levels[i]);
}

static void hue_c(uint8_t *const rgb[3], size_t count, uint8_t steps)
{
    for (size_t i = 0; i < count; i++) {
        uint8_t pixel[3] = {rgb[0][i], rgb[1][i], rgb[2][i]};
        turn_hue(pixel, steps);
        for (int c = 0; c < 3; c++)
            rgb[c][i] = pixel[c];
    }
}

static void tensor_hue_c(uint8_t *const rgb[3], size_t count, float turn)
{
    for (size_t i = 0; i < count; i++) {
        uint8_t pixel[3] = {rgb[0][i], rgb[1][i], rgb[2][i]};
        turn_tensor_hue(pixel, turn);
        for (int c = 0; c < 3; c++)
            rgb[c][i] = pixel[c];
    }
}

static void smooth_c(const uint8_t *in, ptrdiff_t stride, uint8_t *out, size_t count)
{
    for (size_t i = 0; i < count; i++, in++) {
        int square = 0;
        for (int y = -1; y <= 1; y++)
            square += in[y * stride - 1] + in[y * stride] + in[y * stride + 1];
        out[i] = smooth_level(square, in[0]);
    }
}

const struct color_dsp color_dsp_c = {
    .look_up = look_up_c,
    .histogram = histogram_c,
    .extremes = extremes_c,
    .sum = sum_c,
    .fold = fold_c,
    .luma = luma_c,
    .blend = blend_c,
    .hue = hue_c,
    .tensor_hue = tensor_hue_c,
    .smooth = smooth_c,
};

void color_dsp_init(struct color_dsp *dsp, unsigned cpu)
{
    *dsp = color_dsp_c;
#ifdef HAVE_X86
    if (cpu & CPU_AVX2)
        color_dsp_init_avx2(dsp);
    if (cpu & CPU_AVX512)
        color_dsp_init_avx512(dsp);
#elif defined(HAVE_NEON)
    if (cpu & CPU_NEON)
        color_dsp_init_neon(dsp);
#else
    (void)cpu;
#endif
}
