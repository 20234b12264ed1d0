/* The passes of cv2.resize. Across, each half of a vector shuffles four outputs' taps out of 16
 * inputs, or gathers them where the image shrinks too much for that. */
#include <immintrin.h>
#include <string.h>

#include "kernels/opencv/resize.h"
#include "kernels/x86/dsp.h"

/* What finds the taps of eight outputs. */
struct finder {
    int low, high;
    __m256i first, picks;
};

SPECIALISED struct finder finder_at(bool narrow, const struct cv_taps *taps, int x)
{
    if (narrow)
        return (struct finder){.low = taps->first[x],
                               .high = taps->first[x + 4],
                               .picks = _mm256_load_si256((const __m256i *)(taps->picks + x))};
    return (struct finder){.first = _mm256_load_si256((const __m256i *)(taps->first + x)),
                           .picks = _mm256_set_epi64x(0x800d800c80098008, 0x8005800480018000,
                                                      0x800d800c80098008, 0x8005800480018000)};
}

SPECIALISED __m256i find(bool narrow, struct finder finder, const uint8_t *in)
{
    __m256i bytes = narrow ? _mm256_loadu2_m128i((const __m128i *)(in + finder.high),
                                                 (const __m128i *)(in + finder.low))
                           : _mm256_i32gather_epi32((const int *)in, finder.first, 1);
    return _mm256_shuffle_epi8(bytes, finder.picks);
}

SPECIALISED void pairs_across_by(bool narrow, struct cv_taps taps, const uint8_t *const in[3],
                                 int16_t *line)
{
    const uint8_t *rows[3] = {in[0], in[1], in[2]};
    for (int x = 0; x < taps.count; x += 16) {
        struct finder left = finder_at(narrow, &taps, x), right = finder_at(narrow, &taps, x + 8);
        const __m256i *pairs = (const __m256i *)(taps.pairs + 2 * x);
        for (int c = 0; c < 3; c++) {
            __m256i a = _mm256_madd_epi16(find(narrow, left, rows[c]), pairs[0]);
            __m256i b = _mm256_madd_epi16(find(narrow, right, rows[c]), pairs[1]);
            __m256i words = _mm256_packs_epi32(_mm256_srli_epi32(a, 4), _mm256_srli_epi32(b, 4));
            _mm256_store_si256((__m256i *)(line + c * taps.pitch + x),
                               _mm256_permute4x64_epi64(words, 0xd8));
        }
    }
}

static void pairs_across(const struct cv_taps *taps, const uint8_t *const in[3], int16_t *line)
{
    if (taps->narrow)
        pairs_across_by(true, *taps, in, line);
    else
        pairs_across_by(false, *taps, in, line);
}

SPECIALISED void across_by(bool narrow, struct cv_taps taps, const uint8_t *const in[3],
                           float *line)
{
    for (int x = 0; x < taps.pitch; x += 8) {
        struct finder finder = finder_at(narrow, &taps, x);
        finder.picks |= _mm256_set1_epi32(0x800000); /* one tap at a time */
        __m256 sums[3] = {0};
        for (int tap = 0; tap < taps.length; tap++) {
            __m256 weights = _mm256_load_ps(taps.weights + (size_t)tap * taps.pitch + x);
            for (int c = 0; c < 3; c++)
                sums[c] += _mm256_cvtepi32_ps(find(narrow, finder, in[c] + tap)) * weights;
        }
        for (int c = 0; c < 3; c++)
            _mm256_store_ps(line + c * taps.pitch + x, sums[c]);
    }
}

static void across(const struct cv_taps *taps, const uint8_t *const in[3], float *line)
{
    if (taps->narrow)
        across_by(true, *taps, in, line);
    else
        across_by(false, *taps, in, line);
}

/* Stores sixteen words as levels, or as many as are left of the row. */
static inline void put_words(uint8_t *out, __m256i words, int left)
{
    __m128i levels =
        _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    if (left >= 16)
        _mm_storeu_si128((__m128i *)out, levels);
    else
        memcpy(out, &levels, left);
}

static inline void put_numbers(uint8_t *out, __m256i low, __m256i high, int left)
{
    put_words(out, _mm256_permute4x64_epi64(_mm256_packs_epi32(low, high), 0xd8), left);
}

static void pairs_down(const int16_t *upper, const int16_t *lower, const int weights[2],
                       uint8_t *out, int width)
{
    __m256i above = _mm256_set1_epi16((short)weights[0]);
    __m256i below = _mm256_set1_epi16((short)weights[1]);
    for (int x = 0; x < width; x += 16) {
        __m256i sum = _mm256_add_epi16(_mm256_mulhi_epi16(*(const __m256i *)(upper + x), above),
                                       _mm256_mulhi_epi16(*(const __m256i *)(lower + x), below));
        put_words(out + x, _mm256_mulhrs_epi16(sum, _mm256_set1_epi16(1 << 13)), width - x);
    }
}

static void down(const float *const *in, const float *weights, int length, float gain, uint8_t *out,
                 int width)
{
    for (int x = 0; x < width; x += 16) {
        __m256 low = {0}, high = {0};
        for (int tap = 0; tap < length; tap++) {
            low += _mm256_load_ps(in[tap] + x) * weights[tap];
            high += _mm256_load_ps(in[tap] + x + 8) * weights[tap];
        }
        put_numbers(out + x, _mm256_cvtps_epi32(low * gain), _mm256_cvtps_epi32(high * gain),
                    width - x);
    }
}

static void whole_down(const float *const *in, const float *weights, int length, uint8_t *out,
                       int width)
{
    for (int x = 0; x < width; x += 16) {
        __m256i half = _mm256_set1_epi32(1 << (CV_WHOLE_BITS - 1)), sums[2] = {half, half};
        for (int tap = 0; tap < length; tap++) {
            __m256i weight = _mm256_cvtps_epi32(_mm256_set1_ps(weights[tap]));
            for (int i = 0; i < 2; i++) {
                __m256i values = _mm256_cvtps_epi32(_mm256_load_ps(in[tap] + x + 8 * i));
                sums[i] = _mm256_add_epi32(sums[i], _mm256_mullo_epi32(values, weight));
            }
        }
        put_numbers(out + x, _mm256_srai_epi32(sums[0], CV_WHOLE_BITS),
                    _mm256_srai_epi32(sums[1], CV_WHOLE_BITS), width - x);
    }
}

void cv_resize_dsp_init_avx2(struct cv_resize_dsp *dsp)
{
    *dsp = (struct cv_resize_dsp){pairs_across, pairs_down, across, down, whole_down};
}
