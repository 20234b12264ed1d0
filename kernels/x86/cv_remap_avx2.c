/* Samples eight places at a time. Where all their taps lie in the image, each row of taps is one
 * load. Elsewhere the taps are gathered one by one. */
#include <immintrin.h>
#include <string.h>

#include "kernels/opencv/remap.h"
#include "kernels/x86/dsp.h"

typedef int32_t ints __attribute__((vector_size(32)));

static void interleave(const uint8_t *const in[3], int width, uint32_t *pixels)
{
    const uint8_t *red = in[0], *green = in[1], *blue = in[2];
    for (int x = 0; x < width; x += 8) {
        ints r = (ints)_mm256_cvtepu8_epi32(_mm_loadu_si64(red + x));
        ints g = (ints)_mm256_cvtepu8_epi32(_mm_loadu_si64(green + x));
        ints b = (ints)_mm256_cvtepu8_epi32(_mm_loadu_si64(blue + x));
        _mm256_storeu_si256((__m256i *)(pixels + x), (__m256i)(r | g << 8 | b << 16));
    }
}

static void line(float start, float step, int count, float *places)
{
    __m256 at = {0, 1, 2, 3, 4, 5, 6, 7};
    for (int i = 0; i < count; i += 8, at += 8)
        _mm256_store_ps(places + i,
                        _mm256_fmadd_ps(_mm256_set1_ps(step), at, _mm256_set1_ps(start)));
}

static void snap(float *places, int count, int side)
{
    for (int i = 0; i < count; i += 8) {
        __m256 at = _mm256_load_ps(places + i);
        __m256 up = (__m256)((at != (float)side - 0.5f) & (ints)_mm256_set1_ps(0.5f));
        _mm256_store_ps(places + i, _mm256_floor_ps(at + up));
    }
}

SPECIALISED ints weigh(const struct cv_source *source, int taps, const float *given,
                       __m256 *weights)
{
    __m256 place = _mm256_min_ps(_mm256_max_ps(_mm256_load_ps(given), _mm256_set1_ps(-CV_FARTHEST)),
                                 _mm256_set1_ps(CV_FARTHEST));
    __m256 before = _mm256_floor_ps(place), fraction = place - before;
    if (taps == 1)
        return (ints)_mm256_cvtps_epi32(place);
    if (taps == 8) {
        ints steps = (ints)_mm256_cvtps_epi32(place * CV_PHASES);
        for (int i = 0; i < 8; i++)
            weights[i] =
                _mm256_i32gather_ps(source->lanczos[i], (__m256i)(steps & (CV_PHASES - 1)), 4);
        return (steps >> CV_PHASE_BITS) - 3;
    }
    if (taps == 4)
        CV_CUBIC_WEIGHTS(fraction, weights);
    else
        weights[0] = fraction;
    return (ints)_mm256_cvtps_epi32(before) + (1 - taps / 2);
}

SPECIALISED __m256 mix(int taps, const __m256 *values, const __m256 *weights)
{
    if (taps == 2)
        return _mm256_fmadd_ps(weights[0], values[1] - values[0], values[0]);
    __m256 sum = values[0] * weights[0];
    for (int i = 1; i < taps; i++)
        sum = _mm256_fmadd_ps(values[i], weights[i], sum);
    return sum;
}

static inline bool none(ints mask)
{
    return !_mm256_movemask_ps((__m256)mask);
}

/* pad_source(), except that the fill is any negative number. */
static inline ints fold(ints at, int size, enum pad_mode border)
{
    if (border == PAD_CONSTANT)
        return at | (at >= size);
    if (border == PAD_EDGE)
        return (ints)_mm256_min_epi32((__m256i)(at & (at > 0)), _mm256_set1_epi32(size - 1));
    int period = pad_period(size, border);
    __m256 turns = _mm256_floor_ps(_mm256_cvtepi32_ps((__m256i)at) / (float)period);
    ints phase = at - (ints)_mm256_cvtps_epi32(turns) * period;
    ints back = period - (border == PAD_SYMMETRIC) - phase;
    return (ints)_mm256_blendv_epi8((__m256i)phase, (__m256i)back, (__m256i)(phase >= size));
}

static inline __m256i gather(const struct cv_source *source, ints columns, ints rows)
{
    ints inside = ~((columns | rows) >> 31), index = (rows & inside) * source->width + columns;
    return _mm256_mask_i32gather_epi32(_mm256_set1_epi32((int)source->fill),
                                       (const int *)source->pixels, (__m256i)index, (__m256i)inside,
                                       4);
}

static inline __m256i two_pixels(const uint32_t *at)
{
    return _mm256_broadcastq_epi64(_mm_loadu_si64(at));
}

/* Those of places 0, 1, 4 and 5. */
static inline __m256 four_pairs(const uint32_t *row, const int32_t *starts)
{
    __m256i low = _mm256_blend_epi32(two_pixels(row + starts[0]), two_pixels(row + starts[1]), 12);
    __m256i high =
        _mm256_blend_epi32(two_pixels(row + starts[4]), two_pixels(row + starts[5]), 0xc0);
    return (__m256)_mm256_blend_epi32(low, high, 0xf0);
}

/* Tap i of each place goes to pixels[i]. */
SPECIALISED void load_runs(int taps, const uint32_t *row, const int32_t starts[8], __m256i *pixels)
{
    if (taps == 2) {
        __m256 a = four_pairs(row, starts), b = four_pairs(row, starts + 2);
        pixels[0] = (__m256i)_mm256_shuffle_ps(a, b, 0x88);
        pixels[1] = (__m256i)_mm256_shuffle_ps(a, b, 0xdd);
        return;
    }
    for (int tap = 0; tap < taps; tap += 4) {
        __m256i runs[4];
        for (int i = 0; i < 4; i++)
            runs[i] = _mm256_loadu2_m128i((const __m128i *)(row + starts[i + 4] + tap),
                                          (const __m128i *)(row + starts[i] + tap));
        __m256i a = _mm256_unpacklo_epi32(runs[0], runs[1]);
        __m256i b = _mm256_unpacklo_epi32(runs[2], runs[3]);
        __m256i c = _mm256_unpackhi_epi32(runs[0], runs[1]);
        __m256i d = _mm256_unpackhi_epi32(runs[2], runs[3]);
        pixels[tap] = _mm256_unpacklo_epi64(a, b);
        pixels[tap + 1] = _mm256_unpackhi_epi64(a, b);
        pixels[tap + 2] = _mm256_unpacklo_epi64(c, d);
        pixels[tap + 3] = _mm256_unpackhi_epi64(c, d);
    }
}

SPECIALISED __m256i channel_of(__m256i pixels, int c)
{
    if (c == 1)
        return _mm256_shuffle_epi8(pixels, (__m256i)((ints){1, 5, 9, 13, 1, 5, 9, 13} | ~0xff));
    return (__m256i)(c == 0 ? (ints)pixels & 0xff : (ints)pixels >> 16);
}

/* Eight places' first taps, and their weights. */
struct places {
    ints left, top;
    __m256 across[8], down[8];
};

SPECIALISED void interpolate(int taps, bool inside, const struct cv_source *source,
                             const struct places *at, __m256i levels[3])
{
    ints columns[8];
    _Alignas(32) int32_t starts[8];
    __m256 mixed[3][8];
    if (inside) {
        _mm256_store_si256((__m256i *)starts, (__m256i)(at->top * source->width + at->left));
        __asm__("" : "+m"(starts)); /* loads are cheaper than extracting lanes */
    }
    for (int i = 0; !inside && i < taps; i++)
        columns[i] = fold(at->left + i, source->width, source->border);
#pragma GCC unroll 4
    for (int j = 0; j < taps; j++) {
        __m256i pixels[8];
        if (inside) {
            load_runs(taps, source->pixels + j * source->width, starts, pixels);
        } else {
            ints rows = fold(at->top + j, source->height, source->border);
            for (int i = 0; i < taps; i++)
                pixels[i] = gather(source, columns[i], rows);
        }
        for (int c = 0; c < 3; c++) {
            __m256 values[8];
            for (int i = 0; i < taps; i++)
                values[i] = _mm256_cvtepi32_ps(channel_of(pixels[i], c));
            mixed[c][j] = mix(taps, values, at->across);
        }
    }
    for (int c = 0; c < 3; c++)
        levels[c] = _mm256_cvtps_epi32(mix(taps, mixed[c], at->down));
}

/* Returns eight reds, eight greens and eight blues. */
SPECIALISED __m256i sample_eight(int taps, const struct cv_source *source, const float *xs,
                                 const float *ys)
{
    struct places at;
    at.left = weigh(source, taps, xs, at.across);
    at.top = weigh(source, taps, ys, at.down);
    int width = source->width, height = source->height;
    __m256i levels[3];
    if (taps == 1) {
        __m256i pixels = gather(source, fold(at.left, width, source->border),
                                fold(at.top, height, source->border));
        for (int c = 0; c < 3; c++)
            levels[c] = channel_of(pixels, c);
    } else if (none(at.left | at.top | (width - taps - at.left) | (height - taps - at.top))) {
        interpolate(taps, true, source, &at, levels);
    } else if (source->border == PAD_CONSTANT &&
               none((-taps - at.left) & (-taps - at.top) & (at.left - width) & (at.top - height))) {
        for (int c = 0; c < 3; c++)
            levels[c] = channel_of(_mm256_set1_epi32((int)source->fill), c);
    } else {
        interpolate(taps, false, source, &at, levels);
    }
    __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(levels[0], levels[1]),
                                        _mm256_packs_epi32(levels[2], levels[2]));
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

SPECIALISED void sample(int taps, const struct cv_source *given, const float *xs, const float *ys,
                        int count, uint8_t *const out[3])
{
    /* Copies, which no store of levels can alias. */
    const struct cv_source source = *given;
    uint8_t *const rows[3] = {out[0], out[1], out[2]};
    for (int x = 0; x < count; x += 8) {
        __m256i levels = sample_eight(taps, &source, xs + x, ys + x);
        for (int c = 0; c < 3; c++) {
            if (count - x >= 8)
                memcpy(rows[c] + x, &(int64_t){levels[c]}, 8);
            else
                memcpy(rows[c] + x, &(int64_t){levels[c]}, count - x);
        }
    }
}

CV_SAMPLERS(sample)

void cv_remap_dsp_init_avx2(struct cv_remap_dsp *dsp)
{
    dsp->interleave = interleave;
    dsp->line = line;
    dsp->snap = snap;
    use_samplers(dsp);
}
