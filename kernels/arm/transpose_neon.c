/* Transposes squares of 16 levels a side. The last ones overlap those before. */
#include <sys/param.h>

#include "kernels/arm/neon.h"
#include "kernels/transpose.h"

/* Four perfect shuffles of its rows transpose a square. */
static inline void square(const uint8_t *in, ptrdiff_t in_stride, uint8_t *out,
                          ptrdiff_t out_stride)
{
    uint8x16_t rows[5][16];
    UNROLL_LOOP
    for (int y = 0; y < 16; y++)
        rows[0][y] = vld1q_u8(in + y * in_stride);
    UNROLL_LOOP
    for (int pass = 0; pass < 4; pass++) {
        UNROLL_LOOP
        for (int i = 0; i < 8; i++) {
            rows[pass + 1][2 * i] = vzip1q_u8(rows[pass][i], rows[pass][i + 8]);
            rows[pass + 1][2 * i + 1] = vzip2q_u8(rows[pass][i], rows[pass][i + 8]);
        }
    }
    UNROLL_LOOP
    for (int x = 0; x < 16; x++)
        vst1q_u8(out + x * out_stride, rows[4][x]);
}

void transpose_plane_neon(const uint8_t *in, ptrdiff_t in_stride, int width, int height,
                          uint8_t *out, ptrdiff_t out_stride)
{
    if (width < 16 || height < 16) {
        transpose_plane_c(in, in_stride, width, height, out, out_stride);
        return;
    }
    for (int left = 0; left < width; left += 16) {
        for (int top = 0; top < height; top += 16) {
            int x = MIN(left, width - 16), y = MIN(top, height - 16);
            square(in + y * in_stride + x, in_stride, out + x * out_stride + y, out_stride);
        }
    }
}
