#include "kernels/arm/dsp.h"
#include "kernels/arm/neon.h"

static void split_rgbx_neon(const uint8_t *rgbx, int width, uint8_t *r, uint8_t *g, uint8_t *b)
{
    for (ptrdiff_t x = 0; x < width; x += 16) {
        uint8x16x4_t pixels = vld4q_u8(rgbx + 4 * x);
        vst1q_u8(r + x, pixels.val[0]);
        vst1q_u8(g + x, pixels.val[1]);
        vst1q_u8(b + x, pixels.val[2]);
    }
}

static void mirror_row_neon(const uint8_t *in, int width, uint8_t *out)
{
    const uint8x16_t order = {15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0};
    if (width < 16) {
        mirror_row_c(in, width, out);
        return;
    }
    for (ptrdiff_t x = 0; x < width - 16; x += 16)
        vst1q_u8(out + x, vqtbl1q_u8(vld1q_u8(in + width - 16 - x), order));
    vst1q_u8(out + width - 16, vqtbl1q_u8(vld1q_u8(in), order));
}

void dsp_init_neon(struct dsp *dsp)
{
    dsp->weigh = weigh_neon;
    dsp->plan_across = plan_across_neon;
    dsp->resize_across = resize_across_neon;
    dsp->mirror_row = mirror_row_neon;
    dsp->resize_down = resize_down_neon;
    dsp->store_row = store_row_neon;
    dsp->split_rgbx = split_rgbx_neon;
}
