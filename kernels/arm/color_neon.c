/* struct color_dsp for NEON. Compilers vectorise the plain extremes, sum and fold by themselves. */
#include "kernels/arm/neon.h"
#include "kernels/color/dsp.h"

static void look_up_neon(const uint8_t *in, uint8_t *out, size_t count, const uint8_t table[256])
{
    uint8x16x4_t first = vld1q_u8_x4(table), second = vld1q_u8_x4(table + 64);
    uint8x16x4_t third = vld1q_u8_x4(table + 128), fourth = vld1q_u8_x4(table + 192);
    for (; count >= 16; count -= 16, in += 16, out += 16) {
        uint8x16_t levels = vld1q_u8(in);
        vst1q_u8(out, vqtbl4q_u8(first, levels) | vqtbl4q_u8(second, levels ^ 64) |
                          vqtbl4q_u8(third, levels ^ 128) | vqtbl4q_u8(fourth, levels ^ 192));
    }
    color_dsp_c.look_up(in, out, count, table);
}

/* Eight pixels' sum of bytes times bytes. */
static inline uint16x8_t weigh(const uint8x8_t rgb[3], uint8_t red, uint8_t green, uint8_t blue)
{
    uint16x8_t sum = vmull_u8(rgb[0], vdup_n_u8(red));
    return vmlal_u8(vmlal_u8(sum, rgb[1], vdup_n_u8(green)), rgb[2], vdup_n_u8(blue));
}

/* Each weight is split as 256 * high + low. The lows add up to 256, so neither sum overflows. */
static void luma_neon(uint8_t *const rgb[3], uint8_t *out, size_t count, bool tensor)
{
    uint8_t *r = rgb[0], *g = rgb[1], *b = rgb[2];
    size_t i = 0;
    for (; !tensor && i + 8 <= count; i += 8) {
        uint8x8_t in[3] = {vld1_u8(r + i), vld1_u8(g + i), vld1_u8(b + i)};
        uint16x8_t sum = vsraq_n_u16(weigh(in, 76, 150, 29), weigh(in, 139, 70, 47), 8);
        vst1_u8(out + i, vrshrn_n_u16(sum, 8));
    }
    color_dsp_c.luma((uint8_t *[]){r + i, g + i, b + i}, out + i, count - i, tensor);
}

/* sqdmulh doubles its product, so the floor of half of that is the floor of the product. */
static void blend_neon(uint8_t *levels, const uint8_t *bases, size_t count, struct blend blend)
{
    for (; blend.fixed && count >= 16; count -= 16, levels += 16, bases += 16) {
        int16x8_t halves[2];
        UNROLL_LOOP
        for (int half = 0; half < 2; half++) {
            int16x8_t base = half_as_words(vld1q_u8(bases), half);
            int16x8_t difference = half_as_words(vld1q_u8(levels), half) - base;
            halves[half] = vsraq_n_s16(vmlaq_n_s16(base, difference, blend.whole),
                                       vqdmulhq_n_s16(difference, blend.fraction), 1);
        }
        vst1q_u8(levels, clamp_halves(halves));
    }
    color_dsp_c.blend(levels, bases, count, blend);
}

void color_dsp_init_neon(struct color_dsp *dsp)
{
    dsp->look_up = look_up_neon;
    dsp->luma = luma_neon;
    dsp->blend = blend_neon;
}
