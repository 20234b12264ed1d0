/* The reduced inverse DCTs in plain C. */
#include "kernels/jpeg/reduced.h"

#include <string.h>

#include "kernels/jpeg/dsp.h"
#include "kernels/jpeg/syntax.h"

static inline void transform(uint8_t *out, ptrdiff_t stride, struct jpeg_blocks blocks,
                             const uint16_t *quantisers, int halvings)
{
    int side = 8 >> halvings;
    for (int n = 0; n < blocks.count; n++) {
        int16_t *block = blocks.first + n / 2 * blocks.pair_step + n % 2 * blocks.step;
        int32_t levels[64];
        for (int i = 0; i < (side == 1 ? 1 : 64); i++)
            levels[i ? jpeg_zigzag[i] : 0] = block[i] * quantisers[i];
        memset(block, 0, 64 * sizeof(*block));
        jpeg_reduced_idct(levels, halvings);
        for (int y = 0; y < side; y++)
            for (int x = 0; x < side; x++)
                out[y * stride + side * n + x] = jpeg_clamp(levels[8 * y + x] + 128);
    }
}

static void half_c(uint8_t *out, ptrdiff_t stride, struct jpeg_blocks blocks,
                   const uint16_t *quantisers)
{
    transform(out, stride, blocks, quantisers, 1);
}

static void quarter_c(uint8_t *out, ptrdiff_t stride, struct jpeg_blocks blocks,
                      const uint16_t *quantisers)
{
    transform(out, stride, blocks, quantisers, 2);
}

static void eighth_c(uint8_t *out, ptrdiff_t stride, struct jpeg_blocks blocks,
                     const uint16_t *quantisers)
{
    transform(out, stride, blocks, quantisers, 3);
}

void jpeg_dsp_init_reduced(struct jpeg_dsp *dsp)
{
    dsp->reduced_idct[0] = half_c;
    dsp->reduced_idct[1] = quarter_c;
    dsp->reduced_idct[2] = eighth_c;
}
