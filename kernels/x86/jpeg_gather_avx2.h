/* How the inverse DCTs for AVX2 get their coefficients: two blocks at once, one in each half of
 * every vector. */
#pragma once

#include "kernels/x86/jpeg_avx2.h"
#include "kernels/x86/jpeg_idct.h"

/* The byte shuffle that takes a coefficient out of the given eight, or else gives zero. */
UNROLLED uint32_t select_word(int wanted, int eight)
{
    return wanted / 8 == eight ? 0x0100 + 0x0202 * (wanted % 8) : 0x8080;
}

/* Two rows side by side, in the four given columns. */
UNROLLED __m256i gather_rows(const __m256i eights[8], int upper, int lower, const int columns[4])
{
    __m256i pairs = _mm256_setzero_si256();
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++) {
        int from[4];
#pragma GCC unroll 4
        for (int k = 0; k < 4; k++)
            from[k] = (int)(select_word(place[upper][columns[k]], i) |
                            select_word(place[lower][columns[k]], i) << 16);
        if (~(from[0] & from[1] & from[2] & from[3]) & 0x00800080)
            pairs |= _mm256_shuffle_epi8(eights[i],
                                         _mm256_setr_epi32(from[0], from[1], from[2], from[3],
                                                           from[0], from[1], from[2], from[3]));
    }
    return pairs;
}

UNROLLED __m256i load_halves(const void *low, const void *high)
{
    return _mm256_loadu2_m128i(high, low);
}

UNROLLED void load_scales(__m256i scales[8], const uint16_t *quantisers)
{
    for (int i = 0; i < 8; i++)
        scales[i] = load_halves(quantisers + 8 * i, quantisers + 8 * i);
}

/* Dequantises block `n` and the next, if there is one, and clears them. */
UNROLLED void take_two_blocks(__m256i eights[8], struct jpeg_blocks blocks, int n,
                              const __m256i scales[8])
{
    int16_t *left = blocks.first + n / 2 * blocks.pair_step;
    int16_t *right = n + 1 < blocks.count ? left + blocks.step : left;
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++)
        eights[i] = _mm256_mullo_epi16(load_halves(left + 8 * i, right + 8 * i), scales[i]);
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        store(left + 16 * i, _mm256_setzero_si256());
        store(right + 16 * i, _mm256_setzero_si256());
    }
}
