/* Decoding at 1/2, 1/4 or 1/8 of the size: each block becomes the means of its squares of 2, 4 or 8
 * pixels. The arithmetic is that of libjpeg-turbo's scaled output, and compiles as C and as CUDA.
 */
#pragma once

#include "kernels/jpeg/arithmetic.h"

/* One pass, in place, from eight values that lie `step` apart to the first 8 >> `halvings`, which
 * is 1 or 2. It drops that many bits more than `shift`. Sums wrap, so any input is harmless. */
ANYWHERE void jpeg_reduced_pass(int32_t *values, int step, int shift, int halvings)
{
    uint32_t x[8];
    for (int i = 0; i < 8; i++)
        x[i] = (uint32_t)values[i * step];

    shift += halvings;
    uint32_t flat = (8192 * x[0] << halvings) + (1U << (shift - 1));
    if (halvings == 2) {
        uint32_t odd = 29692 * x[1] - 10426 * x[3] + 6967 * x[5] - 5906 * x[7];
        values[0] = (int32_t)(flat + odd) >> shift;
        values[step] = (int32_t)(flat - odd) >> shift;
        return;
    }
    uint32_t bend = 15137 * x[2] - 6270 * x[6];
    uint32_t outer = 20995 * x[1] + 7373 * x[3] - 4926 * x[5] - 4176 * x[7];
    uint32_t inner = 8697 * x[1] - 17799 * x[3] + 11893 * x[5] - 1730 * x[7];
    values[0] = (int32_t)(flat + bend + outer) >> shift;
    values[step] = (int32_t)(flat - bend + inner) >> shift;
    values[2 * step] = (int32_t)(flat - bend - inner) >> shift;
    values[3 * step] = (int32_t)(flat + bend - outer) >> shift;
}

/* Like jpeg_idct, with the levels in the block's top left corner. */
ANYWHERE void jpeg_reduced_idct(int32_t block[64], int halvings)
{
    if (halvings == 3) {
        block[0] = (block[0] + 4) >> 3;
        return;
    }
    for (int column = 0; column < 8; column++)
        jpeg_reduced_pass(block + column, 8, JPEG_COLUMN_SHIFT, halvings);
    for (int row = 0; row < 8 >> halvings; row++)
        jpeg_reduced_pass(block + 8 * row, 1, JPEG_ROW_SHIFT, halvings);
}
