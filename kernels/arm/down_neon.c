/* The vertical pass, 32 levels at a time. A weight is split as high * 65536 + low, both signed. The
 * low products of MAX_DOWN_TAPS rows fit 32 bits, and the high ones may wrap in 16. */
#include "kernels/arm/dsp.h"
#include "kernels/arm/neon.h"

/* Of eight outputs. */
struct sums {
    int32x4_t low[2];
    int16x8_t high;
};

SPECIALISED void add_row(struct sums sums[4], const uint8_t *in, int32_t weight)
{
    int16_t low = (int16_t)weight, high = (int16_t)((weight + 0x8000) >> 16);
    UNROLL_LOOP
    for (int i = 0; i < 4; i++) {
        int16x8_t levels = half_as_words(vld1q_u8(in + i / 2 * 16), i % 2);
        sums[i].low[0] = vmlal_n_s16(sums[i].low[0], vget_low_s16(levels), low);
        sums[i].low[1] = vmlal_high_n_s16(sums[i].low[1], levels, low);
        sums[i].high = vmlaq_n_s16(sums[i].high, levels, high);
    }
}

static inline int16x8_t top_of(struct sums sums)
{
    return vaddq_s16(sums.high, vuzp2q_s16(vreinterpretq_s16_s32(sums.low[0]),
                                           vreinterpretq_s16_s32(sums.low[1])));
}

/* `restrict` lets a constant number of rows and weights stay in registers. */
SPECIALISED void mix(const uint8_t *const *in, const int32_t *weights, int taps,
                     uint8_t *restrict out, int size)
{
    for (ptrdiff_t x = 0; x < size; x += 32) {
        struct sums sums[4] = {0};
#pragma GCC unroll 4
        for (int tap = 0; tap < taps; tap++)
            add_row(sums, in[tap] + x, weights[tap * TAP_GROUP]);
        vst1q_u8(out + x, levels_of_sums(top_of(sums[0]), top_of(sums[1])));
        vst1q_u8(out + x + 16, levels_of_sums(top_of(sums[2]), top_of(sums[3])));
    }
}

void resize_down_neon(const uint8_t *const *in, const int32_t *weights, int taps, uint8_t *out,
                      int size)
{
    if (taps == 2)
        mix(in, weights, 2, out, size);
    else if (taps == 3)
        mix(in, weights, 3, out, size);
    else if (taps == 4)
        mix(in, weights, 4, out, size);
    else
        mix(in, weights, taps, out, size);
}
