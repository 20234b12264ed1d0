/* Eight elements at a time, by the arithmetic of kernels/noise/field.h. */
#include <immintrin.h>

#include "kernels/noise/field.h"
#include "kernels/x86/dsp.h"

#define STRETCH 32 /* groups */

/* Four blocks. A word is the low half of a 64-bit lane, whose high half may hold anything. */
static inline void philox_round(__m256i words[4], __m256i low, __m256i high)
{
    __m256i first = _mm256_mul_epu32(words[0], _mm256_set1_epi64x(0xd2511f53));
    __m256i second = _mm256_mul_epu32(words[2], _mm256_set1_epi64x(0xcd9e8d57));
    words[0] = _mm256_srli_epi64(second, 32) ^ (words[1] ^ low);
    words[1] = second;
    words[2] = _mm256_srli_epi64(first, 32) ^ (words[3] ^ high);
    words[3] = first;
}

SPECIALISED void group_words(uint64_t key, uint64_t group, __m256i words[4])
{
    __m256i number = _mm256_set1_epi64x((int64_t)(group * NOISE_LANES));
    __m256i even[4] = {number | _mm256_setr_epi64x(0, 2, 4, 6), _mm256_srli_epi64(number, 32)};
    __m256i odd[4] = {number | _mm256_setr_epi64x(1, 3, 5, 7), even[1]};
    __m256i low = _mm256_set1_epi32((int)key), high = _mm256_set1_epi32((int)(key >> 32));
#pragma GCC unroll 10
    for (int round = 0; round < 10; round++) {
        philox_round(even, low, high);
        philox_round(odd, low, high);
        low = _mm256_add_epi32(low, _mm256_set1_epi32((int)0x9e3779b9));
        high = _mm256_add_epi32(high, _mm256_set1_epi32((int)0xbb67ae85));
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        words[i] = _mm256_blend_epi32(even[i], _mm256_slli_epi64(odd[i], 32), 0xaa);
}

static inline __m256 uniform(__m256i words)
{
    return _mm256_cvtepi32_ps(_mm256_srli_epi32(words, 8)) * 0x1p-24f;
}

static inline __m256 series(const float *terms, __m256 square)
{
    __m256 sum = _mm256_set1_ps(terms[0]);
#pragma GCC unroll 4
    for (int i = 1; i < SERIES_TERMS; i++)
        sum = _mm256_fmadd_ps(sum, square, _mm256_set1_ps(terms[i]));
    return sum;
}

static inline __m256 radius_of(__m256i words)
{
    __m256i bits = _mm256_castps_si256(1.0f - uniform(words));
    __m256i exponent =
        _mm256_srai_epi32(_mm256_sub_epi32(bits, _mm256_set1_epi32(SQRT_HALF_BITS)), 23);
    __m256 m = _mm256_castsi256_ps(_mm256_sub_epi32(bits, _mm256_slli_epi32(exponent, 23)));
    __m256 s = (m - 1.0f) / (m + 1.0f);
    return _mm256_sqrt_ps(_mm256_fmadd_ps(_mm256_cvtepi32_ps(exponent),
                                          _mm256_set1_ps(MINUS_TWO_LN2),
                                          s * series(radius_series, s * s)));
}

static inline __m256 negate_where(__m256 values, __m256i signs)
{
    return _mm256_xor_ps(values, _mm256_castsi256_ps(signs & _mm256_set1_epi32(INT32_MIN)));
}

static inline void normals(__m256 radius, __m256i v, float *out)
{
    __m256i quadrant = _mm256_add_epi32(v, _mm256_set1_epi32(1 << 29)); /* in the top two bits */
    __m256i odd = _mm256_slli_epi32(quadrant, 1);
    __m256 angle =
        _mm256_cvtepi32_ps(_mm256_slli_epi32(_mm256_srli_epi32(v, 8), 10)) * RIGHT_ANGLE_PER_WORD;
    __m256 sine = radius * (angle * series(noise_sine_series, angle * angle));
    __m256 cosine = radius * series(noise_cosine_series, angle * angle);
    __m256 x = _mm256_blendv_ps(cosine, sine, _mm256_castsi256_ps(odd));
    __m256 y = _mm256_blendv_ps(sine, cosine, _mm256_castsi256_ps(odd));
    _mm256_storeu_ps(out, negate_where(x, quadrant ^ odd));
    _mm256_storeu_ps(out + NOISE_LANES, negate_where(y, quadrant));
}

static void uniform_groups(uint64_t key, uint64_t first, size_t groups, float *out)
{
    for (size_t group = 0; group < groups; group++, out += NOISE_GROUP) {
        __m256i words[4];
        group_words(key, first + group, words);
        for (int i = 0; i < 4; i++)
            _mm256_storeu_ps(out + i * NOISE_LANES, uniform(words[i]));
    }
}

/* In short loops, since one long chain of dependent instructions would leave the processor idle. */
static void normal_groups(uint64_t key, uint64_t first, size_t groups, float *out)
{
    for (size_t done = 0; done < groups; done += STRETCH) {
        size_t count = groups - done < STRETCH ? groups - done : STRETCH;
        __m256i words[4 * STRETCH];
        __m256 radii[2 * STRETCH];
        for (size_t i = 0; i < count; i++)
            group_words(key, first + done + i, words + 4 * i);
        for (size_t i = 0; i < 2 * count; i++)
            radii[i] = radius_of(words[2 * i]);
        for (size_t i = 0; i < 2 * count; i++)
            normals(radii[i], words[2 * i + 1], out + done * NOISE_GROUP + 2 * NOISE_LANES * i);
    }
}

static void uniform_avx2(uint64_t key, uint64_t first, size_t count, float *out)
{
    noise_fill(uniform_groups, key, first, count, out);
}

static void normal_avx2(uint64_t key, uint64_t first, size_t count, float *out)
{
    noise_fill(normal_groups, key, first, count, out);
}

void noise_dsp_init_avx2(struct noise_dsp *dsp)
{
    dsp->uniform = uniform_avx2;
    dsp->normal = normal_avx2;
}
