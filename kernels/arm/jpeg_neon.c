/* The JPEG decoder's kernels for NEON, apart from the inverse DCT. */
#include "kernels/arm/neon.h"
#include "kernels/jpeg/dsp.h"

/* Two bits for each of 32 bytes that is 0xff. */
static inline uint64_t find_stuffed(uint8x16_t low, uint8x16_t high)
{
    const uint8x16_t bits = {3, 12, 48, 192, 3, 12, 48, 192, 3, 12, 48, 192, 3, 12, 48, 192};
    uint8x16_t ones = vdupq_n_u8(0xff);
    uint8x16_t pairs = vpaddq_u8(vceqq_u8(low, ones) & bits, vceqq_u8(high, ones) & bits);
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(pairs, pairs)), 0);
}

static size_t unstuff_neon(uint8_t *out, const uint8_t **in, const uint8_t *end)
{
    const uint8_t *at = *in;
    size_t size = 0;
    while (at < end) {
        uint8x16_t low = vld1q_u8(at), high = vld1q_u8(at + 16);
        vst1q_u8(out + size, low);
        vst1q_u8(out + size + 16, high);
        uint64_t stuffed = find_stuffed(low, high);
        ptrdiff_t left = end - at;
        if (!stuffed && left >= 32) {
            at += 32;
            size += 32;
            continue;
        }
        ptrdiff_t plain = stuffed ? __builtin_ctzll(stuffed) / 2 : 32;
        plain = plain < left ? plain : left;
        at += plain;
        size += plain;
        if (at == end || at[1] != 0)
            break;
        at += 2;
        size++;
    }
    *in = at;
    return size;
}

static size_t count_stuffed_neon(const uint8_t *bytes, size_t size)
{
    uint32x4_t counts = vdupq_n_u32(0);
    for (; size >= 16; size -= 16, bytes += 16)
        counts = vdotq_u32(counts, vqsubq_u8(vld1q_u8(bytes), vdupq_n_u8(0xfe)), vdupq_n_u8(1));
    uint64_t rest = find_stuffed(vld1q_u8(bytes), vdupq_n_u8(0)) & ((1ULL << 2 * size) - 1);
    return vaddlvq_u32(counts) + __builtin_popcountll(rest) / 2;
}

/* jpeg_blend() of the low or the high eight of sixteen samples. */
SPECIALISED uint16x8_t blend(const uint8_t *near, const uint8_t *far, int half)
{
    uint8x16_t a = vld1q_u8(near), b = vld1q_u8(far), three = vdupq_n_u8(3);
    return half ? vmlal_high_u8(vmovl_high_u8(b), a, three)
                : vmlal_u8(vmovl_u8(vget_low_u8(b)), vget_low_u8(a), vget_low_u8(three));
}

static void upsample_across_neon(uint8_t *out, const uint8_t *near, const uint8_t *far, int count,
                                 int even_bias, int odd_bias)
{
    for (ptrdiff_t i = 0; i < count; i += 16) {
        uint16x8_t pairs[2];
        UNROLL_LOOP
        for (int half = 0; half < 2; half++) {
            uint16x8_t middle = blend(near + i, far + i, half) * 3;
            uint16x8_t even = middle + blend(near + i - 1, far + i - 1, half) + (uint16_t)even_bias;
            uint16x8_t odd = middle + blend(near + i + 1, far + i + 1, half) + (uint16_t)odd_bias;
            pairs[half] = vsliq_n_u16(even >> 4, odd >> 4, 8);
        }
        vst1q_u8(out + 2 * i, vreinterpretq_u8_u16(pairs[0]));
        vst1q_u8(out + 2 * i + 16, vreinterpretq_u8_u16(pairs[1]));
    }
}

static void upsample_down_neon(uint8_t *out, const uint8_t *near, const uint8_t *far, int count,
                               int bias)
{
    for (ptrdiff_t i = 0; i < count; i += 16) {
        uint16x8_t low = blend(near + i, far + i, 0) + (uint16_t)bias;
        uint16x8_t high = blend(near + i, far + i, 1) + (uint16_t)bias;
        vst1q_u8(out + i, vshrn_high_n_u16(vshrn_n_u16(low, 2), high, 2));
    }
}

/* Green's share of Cb and Cr, plus Cr: 65536 - 46802 fits 16 bits. */
static inline int16x8_t green_offset(int16x8_t cb, int16x8_t cr)
{
    int32x4_t low = vmlal_n_s16(vmull_n_s16(vget_low_s16(cb), -22554), vget_low_s16(cr), 18734);
    int32x4_t high = vmlal_high_n_s16(vmull_high_n_s16(cb, -22554), cr, 18734);
    return vrshrn_high_n_s32(vrshrn_n_s32(low, 16), high, 16);
}

/* For all 256 inputs, 1 + 13173 / 32768 rounds as red's factor does; 1 + 25297 / 32768 is blue's.
 */
static void to_rgb_neon(uint8_t *const rgb[3], const uint8_t *const ycc[3], int count)
{
    uint8_t *out[3] = {rgb[0], rgb[1], rgb[2]};
    const uint8_t *in[3] = {ycc[0], ycc[1], ycc[2]};
    for (ptrdiff_t i = 0; i < count; i += 16) {
        int16x8_t levels[3][2];
        UNROLL_LOOP
        for (int half = 0; half < 2; half++) {
            int16x8_t y = half_as_words(vld1q_u8(in[0] + i), half);
            int16x8_t cb = half_as_words(vld1q_u8(in[1] + i), half) - 128;
            int16x8_t cr = half_as_words(vld1q_u8(in[2] + i), half) - 128;
            levels[0][half] = y + cr + vqrdmulhq_n_s16(cr, 13173);
            levels[1][half] = y - cr + green_offset(cb, cr);
            levels[2][half] = y + cb + vqrdmulhq_n_s16(cb, 25297);
        }
        UNROLL_LOOP
        for (int channel = 0; channel < 3; channel++)
            vst1q_u8(out[channel] + i, clamp_halves(levels[channel]));
    }
}

void jpeg_dsp_init_neon(struct jpeg_dsp *dsp)
{
    dsp->unstuff = unstuff_neon;
    dsp->count_stuffed = count_stuffed_neon;
    dsp->upsample_across = upsample_across_neon;
    dsp->upsample_down = upsample_down_neon;
    dsp->to_rgb = to_rgb_neon;
    jpeg_dsp_init_idct_neon(dsp);
}
