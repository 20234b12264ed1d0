/* The vertical pass, 32 pixels at a time. */
#include "kernels/x86/sums_avx2.h"

/* Takes eight pixels of each half of `row`, starting at `from`. */
static inline void add_row(struct sums *sums, __m256i row, int from, __m256i weight)
{
    add_single(sums, _mm256_shuffle_epi8(row, stepping(0x80808000 + from, 2)),
               _mm256_shuffle_epi8(row, stepping(0x80808001 + from, 2)), weight, weight);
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
            __m256i low = _mm256_set1_epi32(pairs[tap / 2].low);
            __m256i high = _mm256_set1_epi32(pairs[tap / 2].high);
            add_pair(&left, _mm256_unpacklo_epi8(a, b), low, low, high);
            add_pair(&right, _mm256_unpackhi_epi8(a, b), low, low, high);
        }
        if (taps & 1) {
            add_row(&left, load(last_row + x), 0, last_weight);
            add_row(&right, load(last_row + x), 8, last_weight);
        }
        _mm256_storeu_si256((__m256i *)(out + x),
                            _mm256_packus_epi16(levels_of(left), levels_of(right)));
    }
}

void resize_down_avx2(const uint8_t *const *in, const int32_t *weights, int taps, uint8_t *out,
                      int size)
{
    switch (taps) {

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
