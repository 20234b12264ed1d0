/* Levels into 32-bit lanes and back. */
#pragma once

#include <immintrin.h>
#include <stdint.h>

static inline __m256i load_32(const void *from)
{
    return _mm256_loadu_si256(from);
}

static inline void store_32(void *to, __m256i bytes)
{
    _mm256_storeu_si256(to, bytes);
}

static inline __m256i load_8_levels(const uint8_t *from)
{
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)from));
}

static inline __m256i load_16_levels(const uint8_t *from)
{
    return _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)from));
}

static inline __m256 load_8_floats(const uint8_t *from)
{
    return _mm256_cvtepi32_ps(load_8_levels(from));
}

/* Clamps to 0 to 255, as all that narrow do. */
static inline void store_8_levels(uint8_t *to, __m256i values)
{
    __m128i words =
        _mm_packs_epi32(_mm256_castsi256_si128(values), _mm256_extracti128_si256(values, 1));
    _mm_storel_epi64((__m128i *)to, _mm_packus_epi16(words, words));
}

/* Splits 32 levels in an order that only join_quarters() undoes, which needs no lane crossing. */
static inline void split_quarters(__m256i levels, __m256i quarters[4])
{
    __m256i zero = _mm256_setzero_si256();
    __m256i low = _mm256_unpacklo_epi8(levels, zero), high = _mm256_unpackhi_epi8(levels, zero);
    quarters[0] = _mm256_unpacklo_epi16(low, zero);
    quarters[1] = _mm256_unpackhi_epi16(low, zero);
    quarters[2] = _mm256_unpacklo_epi16(high, zero);
    quarters[3] = _mm256_unpackhi_epi16(high, zero);
}

static inline __m256i join_quarters(const __m256i quarters[4])
{
    return _mm256_packus_epi16(_mm256_packs_epi32(quarters[0], quarters[1]),
                               _mm256_packs_epi32(quarters[2], quarters[3]));
}

/* The same for four runs of eight consecutive values. */
static inline __m256i join_runs(const __m256i runs[4])
{
    return _mm256_permutevar8x32_epi32(join_quarters(runs),
                                       _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}
