/* The vertical pass, 64 pixels at a time. x86/dsp.h explains the split weights. */
#include "kernels/x86/dsp.h"

#include <immintrin.h>

/* Of 32 pixels. With the low sums kept by parity, one blend gathers their top halves. */
struct sums {
    __m512i high, even, odd;
};

/* For vpshufb: widens the pair of bytes at `from` in each dword. */
static inline __m512i widening(uint32_t from)
{
    uint32_t first = 0x80018000 + from * 0x10001, step = 0x40004;
    return _mm512_broadcast_i32x4(
        _mm_setr_epi32(first, first + step, first + 2 * step, first + 3 * step));
}

static inline void add_pair(struct sums *sums, __m512i pairs, struct weight_pair weights)
{
    __m512i low = _mm512_set1_epi32(weights.low), high = _mm512_set1_epi32(weights.high);
    sums->high = _mm512_add_epi16(sums->high, _mm512_maddubs_epi16(pairs, high));
    sums->even = _mm512_dpwssd_epi32(sums->even, _mm512_shuffle_epi8(pairs, widening(0)), low);
    sums->odd = _mm512_dpwssd_epi32(sums->odd, _mm512_shuffle_epi8(pairs, widening(2)), low);
}

static inline __m512i levels_of(struct sums sums)
{
    __m512i low = _mm512_mask_blend_epi16(0xaaaaaaaa, _mm512_srli_epi32(sums.even, 16), sums.odd);
    return _mm512_mulhrs_epi16(_mm512_add_epi16(sums.high, low), _mm512_set1_epi16(1 << 9));
}

/* An odd tap is paired with itself, on a weight of zero. */
SPECIALISED void mix(const uint8_t *const *in, const int32_t *weights, int taps, int count,
                     uint8_t *restrict out, int size)
{
    struct weight_pair pairs[MAX_DOWN_TAPS / 2];
    const uint8_t *rows[MAX_DOWN_TAPS / 2][2];
    for (int i = 0; i < count; i++) {
        bool odd = 2 * i + 1 == taps;
        pairs[i] =
            pair_weights(weights[2 * i * TAP_GROUP], odd ? 0 : weights[(2 * i + 1) * TAP_GROUP]);
        rows[i][0] = in[2 * i];
        rows[i][1] = in[2 * i + !odd];
    }
    for (ptrdiff_t x = 0; x < size; x += 64) {
        struct sums left = {0}, right = {0};
        for (int i = 0; i < count; i++) {
            __m512i a = _mm512_loadu_si512(rows[i][0] + x), b = _mm512_loadu_si512(rows[i][1] + x);
            add_pair(&left, _mm512_unpacklo_epi8(a, b), pairs[i]);
            add_pair(&right, _mm512_unpackhi_epi8(a, b), pairs[i]);
        }
        __m512i levels = _mm512_packus_epi16(levels_of(left), levels_of(right));
        if (x + 64 <= size)
            _mm512_storeu_si512(out + x, levels);
        else
            _mm256_storeu_si256((__m256i *)(out + x), _mm512_castsi512_si256(levels));
    }
}

void resize_down_avx512(const uint8_t *const *in, const int32_t *weights, int taps, uint8_t *out,
                        int size)
{
    int pairs = (taps + 1) / 2;
    if (pairs == 1)
        mix(in, weights, taps, 1, out, size);
    else if (pairs == 2)
        mix(in, weights, taps, 2, out, size);
    else if (pairs == 3)
        mix(in, weights, taps, 3, out, size);
    else
        mix(in, weights, taps, pairs, out, size);
}
