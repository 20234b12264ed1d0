/* ACROSS_DOT: the horizontal pass at any ratio, as a dot product for each output. */
#include "kernels/x86/dsp.h"

#include <immintrin.h>
#include <string.h>

/* Eight outputs, each with the same number of chunks of sixteen taps. */
struct dot_group {
    int32_t start[8];
    __m256i weights[]; /* [output][chunk][low, high] */
};

static inline size_t dot_group_size(int chunks)
{
    return sizeof(struct dot_group) + sizeof(__m256i) * 8 * 2 * chunks;
}

static inline int dot_chunks(const struct taps *taps)
{
    return (taps->most + 15) / 16;
}

/* An output near the right edge starts early, on weights of zero, so that it ends in the row. */
void plan_dot_avx2(struct across *across)
{
    const struct taps *taps = &across->taps;
    int chunks = dot_chunks(taps), latest = taps->inputs - taps->most;
    for (int x = 0; x < (taps->count + 7) / 8 * 8; x++) {
        struct dot_group *group =
            (struct dot_group *)((uint8_t *)across->packed + x / 8 * dot_group_size(chunks));
        int early = taps->first[x] > latest ? taps->first[x] - latest : 0;
        group->start[x % 8] = taps->first[x] - early;
        int16_t *words = (int16_t *)(group->weights + x % 8 * 2 * chunks);
        memset(words, 0, sizeof(__m256i) * 2 * chunks);
        const int32_t *weight = taps_weights(taps, x);
        for (int tap = early; tap < early + taps->length[x]; tap++, weight += TAP_GROUP) {
            words[tap / 16 * 32 + tap % 16] = weight_low(*weight);
            words[tap / 16 * 32 + tap % 16 + 16] = (int16_t)weight_high(*weight);
        }
    }
}

/* Eight parts of one output's sum. */
SPECIALISED __m256i dot_output(const uint8_t *row, const struct dot_group *group, int output,
                               int chunks)
{
    const __m256i *weights = group->weights + output * 2 * chunks;
    const __m128i *in = (const __m128i *)(row + group->start[output]);
    __m256i low = _mm256_setzero_si256(), high = low;
    for (int chunk = 0; chunk < chunks; chunk++) {
        __m256i inputs = _mm256_cvtepu8_epi16(_mm_loadu_si128(in + chunk));
        low = _mm256_add_epi32(low, _mm256_madd_epi16(inputs, weights[2 * chunk]));
        high = _mm256_add_epi32(high, _mm256_madd_epi16(inputs, weights[2 * chunk + 1]));
    }
    return _mm256_add_epi32(low, _mm256_slli_epi32(high, 16));
}

/* Two parts of each of two outputs' sums in each half, alternating. */
SPECIALISED __m256i dot_two(const uint8_t *row, const struct dot_group *group, int output,
                            int chunks)
{
    __m256i a = dot_output(row, group, output, chunks);
    __m256i b = dot_output(row, group, output + 1, chunks);
    return _mm256_add_epi32(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
}

/* Four outputs' levels, still to be clipped. */
SPECIALISED __m128i dot_four(const uint8_t *row, const struct dot_group *group, int output,
                             int chunks)
{
    __m256i a = dot_two(row, group, output, chunks), b = dot_two(row, group, output + 2, chunks);
    __m256i halves = _mm256_add_epi32(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
    __m128i sums =
        _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
    return _mm_srai_epi32(_mm_add_epi32(sums, _mm_set1_epi32(1 << (WEIGHT_BITS - 1))), WEIGHT_BITS);
}

SPECIALISED void dot(const struct across *across, int chunks, const uint8_t *const *in,
                     uint8_t *const *out, int rows)
{
    const uint8_t *next = across->packed;
    for (int x = 0; x < across->taps.count; x += 8, next += dot_group_size(chunks)) {
        const struct dot_group *group = (const struct dot_group *)next;
        for (int row = 0; row < rows; row++) {
            __m128i words = _mm_packs_epi32(dot_four(in[row], group, 0, chunks),
                                            dot_four(in[row], group, 4, chunks));
            _mm_storeu_si64(out[row] + x, _mm_packus_epi16(words, words));
        }
    }
}

void resize_by_dot_avx2(const struct across *across, const uint8_t *const *in, uint8_t *const *out,
                        int rows)
{
    switch (dot_chunks(&across->taps)) {
    case 1:
        return dot(across, 1, in, out, rows);
    case 2:
        return dot(across, 2, in, out, rows);
    case 3:
        return dot(across, 3, in, out, rows);
    default:
        return dot(across, dot_chunks(&across->taps), in, out, rows);
    }
}
