/* What the JPEG decoder's AVX2 files share. */
#pragma once

#include <immintrin.h>

#include "kernels/jpeg/dsp.h"

void jpeg_dsp_init_idct_avx2(struct jpeg_dsp *dsp);
void jpeg_dsp_init_reduced_avx2(struct jpeg_dsp *dsp);

static inline __m256i load(const void *from)
{
    return _mm256_loadu_si256(from);
}

static inline void store(void *to, __m256i value)
{
    _mm256_storeu_si256(to, value);
}

/* The same two 16-bit numbers in every 32 bits. */
static inline __m256i word_pairs(int low, int high)
{
    return _mm256_set1_epi32((int)((uint32_t)high << 16 | (uint16_t)low));
}

static inline __m256i weigh(__m256i pairs, int low, int high)
{
    return _mm256_madd_epi16(pairs, word_pairs(low, high));
}
