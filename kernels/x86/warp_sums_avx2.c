/* The weighted sums of kernels/warp/sums.h, for AVX2. */
#include <immintrin.h>

#include "kernels/warp/sums.h"

static void add_levels(float *sums, const uint8_t *levels, float weight, size_t count)
{
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256i wide = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(levels + i)));
        _mm256_storeu_ps(sums + i, _mm256_loadu_ps(sums + i) + weight * _mm256_cvtepi32_ps(wide));
    }
    for (; i < count; i++)
        sums[i] += weight * (float)levels[i];
}

static void truncate_sums(const float *sums, uint8_t *levels, size_t count)
{
    size_t i = 0;
    for (; i + 32 <= count; i += 32) {
        __m256i whole[4];
        for (int k = 0; k < 4; k++)
            whole[k] = _mm256_cvttps_epi32(_mm256_loadu_ps(sums + i + 8 * k));
        __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(whole[0], whole[1]),
                                            _mm256_packs_epi32(whole[2], whole[3]));
        _mm256_storeu_si256(
            (__m256i *)(levels + i),
            _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
    }
    for (; i < count; i++)
        levels[i] = truncate_sum(sums[i]);
}

static inline void convolve_vectors(int vectors, const float *in, size_t step, const float *weights,
                                    int taps, float *out)
{
    __m256 sums[8] = {0};
    for (int k = 0; k < taps; k++)
        for (int v = 0; v < vectors; v++)
            sums[v] += weights[k] * _mm256_loadu_ps(in + k * step + 8 * v);
    for (int v = 0; v < vectors; v++)
        _mm256_storeu_ps(out + 8 * v, sums[v]);
}

static void convolve(const float *in, size_t step, const float *weights, int taps, float *out,
                     size_t count)
{
    size_t i = 0;
    for (; i + 64 <= count; i += 64)
        convolve_vectors(8, in + i, step, weights, taps, out + i);
    for (; i + 8 <= count; i += 8)
        convolve_vectors(1, in + i, step, weights, taps, out + i);
    for (; i < count; i++)
        out[i] = convolve_one(in + i, step, weights, taps);
}

void sums_dsp_init_avx2(struct sums_dsp *dsp)
{
    *dsp = (struct sums_dsp){add_levels, truncate_sums, convolve};
}
