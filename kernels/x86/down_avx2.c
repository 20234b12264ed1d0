/* The vertical pass, 32 pixels at a time. x86/dsp.h explains the split weights. */
#include "kernels/x86/dsp.h"

#include <immintrin.h>

/* Of sixteen pixels. With the low sums kept by parity, one blend gathers their top halves. */
struct sums {
    __m256i high, even, odd;
};

/* For vpshufb: `pattern` in the first dword of each half, and `step` more in each next one. */
static inline __m256i stepping(uint32_t pattern, uint32_t step)
{
    return _mm256_broadcastsi128_si256(
        _mm_setr_epi32(pattern, pattern + step, pattern + 2 * step, pattern + 3 * step));
}

static inline void add_pair(struct sums *sums, __m256i pairs, struct weight_pair weights)
{
    __m256i low = _mm256_set1_epi32(weights.low), high = _mm256_set1_epi32(weights.high);
    __m256i even = _mm256_shuffle_epi8(pairs, stepping(0x80018000, 0x40004));
    __m256i odd = _mm256_shuffle_epi8(pairs, stepping(0x80038002, 0x40004));
    sums->high = _mm256_add_epi16(sums->high, _mm256_maddubs_epi16(pairs, high));
    sums->even = _mm256_add_epi32(sums->even, _mm256_madd_epi16(even, low));
    sums->odd = _mm256_add_epi32(sums->odd, _mm256_madd_epi16(odd, low));
}

/* Takes eight pixels of each half of `row`, starting at `from`. */
static inline void add_single(struct sums *sums, __m256i row, int from, __m256i weight)
{
    __m256i even = _mm256_shuffle_epi8(row, stepping(0x80808000 + from, 2));
    __m256i odd = _mm256_shuffle_epi8(row, stepping(0x80808001 + from, 2));
    sums->even = _mm256_add_epi32(sums->even, _mm256_mullo_epi32(even, weight));
    sums->odd = _mm256_add_epi32(sums->odd, _mm256_mullo_epi32(odd, weight));
}

static inline __m256i levels_of(struct sums sums)
{
    __m256i low = _mm256_blend_epi16(_mm256_srli_epi32(sums.even, 16), sums.odd, 0xaa);
    return _mm256_mulhrs_epi16(_mm256_add_epi16(sums.high, low), _mm256_set1_epi16(1 << 9));
}

static inline __m256i load(const uint8_t *row)
{
    return _mm256_loadu_si256((const __m256i *)row);
}

SPECIALISED void mix(const uint8_t *const *in, const int32_t *weights, int taps,
                     uint8_t *restrict out, int size)
{
    struct weight_pair pairs[MAX_DOWN_TAPS / 2];
    const uint8_t *rows[MAX_DOWN_TAPS], *last_row = in[taps - 1];
    for (int tap = 0; tap + 1 < taps; tap += 2) {
        pairs[tap / 2] = pair_weights(weights[tap * TAP_GROUP], weights[(tap + 1) * TAP_GROUP]);
        rows[tap] = in[tap];
        rows[tap + 1] = in[tap + 1];
    }
    __m256i last_weight = _mm256_set1_epi32(weights[(taps - 1) * TAP_GROUP]);
    for (ptrdiff_t x = 0; x < size; x += 32) {
        struct sums left = {0}, right = {0};
        for (int tap = 0; tap + 1 < taps; tap += 2) {
            __m256i a = load(rows[tap] + x), b = load(rows[tap + 1] + x);
            add_pair(&left, _mm256_unpacklo_epi8(a, b), pairs[tap / 2]);
            add_pair(&right, _mm256_unpackhi_epi8(a, b), pairs[tap / 2]);
        }
        if (taps & 1) {
            add_single(&left, load(last_row + x), 0, last_weight);
            add_single(&right, load(last_row + x), 8, last_weight);
        }
        _mm256_storeu_si256((__m256i *)(out + x),
                            _mm256_packus_epi16(levels_of(left), levels_of(right)));
    }
}

void resize_down_avx2(const uint8_t *const *in, const int32_t *weights, int taps, uint8_t *out,
                      int size)
{
    switch (taps) {
    case 1:
        return mix(in, weights, 1, out, size);
    case 2:
        return mix(in, weights, 2, out, size);
    case 3:
        return mix(in, weights, 3, out, size);
    case 4:
        return mix(in, weights, 4, out, size);
    case 5:
        return mix(in, weights, 5, out, size);
    case 6:
        return mix(in, weights, 6, out, size);
    default:
        return mix(in, weights, taps, out, size);
    }
}
