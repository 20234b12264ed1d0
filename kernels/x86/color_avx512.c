/* struct color_dsp and struct blur_dsp for AVX-512. */
#define WIDTH 64
#include "kernels/x86/color_blur.h"
#include "kernels/x86/color_hue.h"
#include "kernels/x86/color_levels.h"

static void look_up_avx512(const uint8_t *in, uint8_t *out, size_t count, const uint8_t table[256])
{
    vector parts[4] = {load(table), load(table + 64), load(table + 128), load(table + 192)};
    for (; count >= WIDTH; count -= WIDTH, in += WIDTH, out += WIDTH) {
        vector levels = load(in);
        store(out, choose(negative(levels), _mm512_permutex2var_epi8(parts[2], levels, parts[3]),
                          _mm512_permutex2var_epi8(parts[0], levels, parts[1])));
    }
    color_dsp_c.look_up(in, out, count, table);
}

void color_dsp_init_avx512(struct color_dsp *dsp)
{
    dsp->look_up = look_up_avx512;
    color_dsp_init_levels(dsp);
    color_dsp_init_hue(dsp);
}

void blur_dsp_init_avx512(struct blur_dsp *dsp)
{
    *dsp = blur_dsp_simd;
}
