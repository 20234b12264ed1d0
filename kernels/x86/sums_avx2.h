/* Weighted sums in AVX2, for both passes of a resize. x86/dsp.h explains the split weights. */
#pragma once

#include <immintrin.h>

#include "kernels/x86/dsp.h"

/* Of sixteen outputs. With the low sums kept by parity, one blend gathers their top halves. */
struct sums {
    __m256i high, even, odd;
};

/* For vpshufb: `pattern` in the first dword of each half, and `step` more in each next one. */
static inline __m256i stepping(uint32_t pattern, uint32_t step)
{
    return _mm256_broadcastsi128_si256(
        _mm_setr_epi32(pattern, pattern + step, pattern + 2 * step, pattern + 3 * step));
}

/* `pairs` has two taps' bytes for each output. */
static inline void add_pair(struct sums *sums, __m256i pairs, __m256i low_even, __m256i low_odd,
                            __m256i high)
{
    __m256i even = _mm256_shuffle_epi8(pairs, stepping(0x80018000, 0x40004));
    __m256i odd = _mm256_shuffle_epi8(pairs, stepping(0x80038002, 0x40004));
    sums->high = _mm256_add_epi16(sums->high, _mm256_maddubs_epi16(pairs, high));
    sums->even = _mm256_add_epi32(sums->even, _mm256_madd_epi16(even, low_even));
    sums->odd = _mm256_add_epi32(sums->odd, _mm256_madd_epi16(odd, low_odd));
}

/* `even` and `odd` have a level in each dword. */
static inline void add_single(struct sums *sums, __m256i even, __m256i odd, __m256i weight_even,
                              __m256i weight_odd)
{
    sums->even = _mm256_add_epi32(sums->even, _mm256_mullo_epi32(even, weight_even));
    sums->odd = _mm256_add_epi32(sums->odd, _mm256_mullo_epi32(odd, weight_odd));
}

/* Gives levels as words that are still to be clipped. */
static inline __m256i round_sums(__m256i high, __m256i low_tops)
{
    return _mm256_mulhrs_epi16(_mm256_add_epi16(high, low_tops), _mm256_set1_epi16(1 << 9));
}

static inline __m256i levels_of(struct sums sums)
{
    __m256i low = _mm256_blend_epi16(_mm256_srli_epi32(sums.even, 16), sums.odd, 0xaa);
    return round_sums(sums.high, low);
}
