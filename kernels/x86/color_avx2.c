/* struct color_dsp and struct blur_dsp for AVX2. */
#define WIDTH 32
#include "kernels/x86/color_blur.h"
#include "kernels/x86/color_hue.h"
#include "kernels/x86/color_levels.h"

/* A shuffle looks up 16 entries, and gives zero for a negative index. So each half of the table is
 * kept as eight differences, of which a level collects those up to its own as it is counted down.
 */
static void look_up_avx2(const uint8_t *in, uint8_t *out, size_t count, const uint8_t table[256])
{
    vector differences[16];
    for (int i = 0; i < 16; i++)
        differences[i] = load_sixteen(table + 16 * i) ^
                         (i % 8 ? load_sixteen(table + 16 * (i - 1)) : bytes_of(0));
    for (; count >= 2 * WIDTH; count -= 2 * WIDTH, in += 2 * WIDTH, out += 2 * WIDTH) {
        vector levels[2] = {load(in), load(in + WIDTH)}, low[2] = {0}, high[2] = {0};
        vector index[2] = {levels[0] & bytes_of(127), levels[1] & bytes_of(127)};
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            for (int k = 0; k < 2; k++) {
                low[k] ^= V(shuffle_epi8)(differences[i], index[k]);
                high[k] ^= V(shuffle_epi8)(differences[8 + i], index[k]);
                index[k] = V(subs_epi8)(index[k], bytes_of(16));
                /* Or the compiler reorders the sums, and runs out of registers. */
                __asm__("" : "+x"(low[k]), "+x"(high[k]));
            }
        for (int k = 0; k < 2; k++)
            store(out + k * WIDTH, choose(negative(levels[k]), high[k], low[k]));
    }
    color_dsp_c.look_up(in, out, count, table);
}

void color_dsp_init_avx2(struct color_dsp *dsp)
{
    dsp->look_up = look_up_avx2;
    color_dsp_init_levels(dsp);
    color_dsp_init_hue(dsp);
}

void blur_dsp_init_avx2(struct blur_dsp *dsp)
{
    *dsp = blur_dsp_simd;
}
