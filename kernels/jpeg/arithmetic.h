/* The arithmetic that decides a JPEG's pixels, one value at a time: the specification that every
 * faster version must equal. It is libjpeg-turbo's default, and compiles as C and as CUDA. */
#pragma once

#include <stdint.h>

#include "kernels/anywhere.h"

/* The number that the `size` bits after a Huffman code stand for. */
ANYWHERE int jpeg_extend(int bits, int size)
{
    return 2 * bits >= 1 << size ? bits : bits + 1 - (1 << size);
}

ANYWHERE uint8_t jpeg_clamp(int level)
{
    return (uint8_t)(level < 0 ? 0 : level > 255 ? 255 : level);
}

/* The inverse DCT runs down the columns and then along the rows, dropping this many bits. */
#define JPEG_COLUMN_SHIFT 11
#define JPEG_ROW_SHIFT 18

/* One pass of the "islow" inverse DCT, in place on eight values that lie `step` apart. Its
 * butterflies are multiplied out, which changes no bit. Sums wrap, so any input is harmless. */
ANYWHERE void jpeg_idct_pass(int32_t *values, int step, int shift)
{
    uint32_t x[8];
    for (int i = 0; i < 8; i++)
        x[i] = (uint32_t)values[i * step];

    uint32_t sum = 8192 * (x[0] + x[4]) + (1U << (shift - 1));
    uint32_t difference = 8192 * (x[0] - x[4]) + (1U << (shift - 1));
    uint32_t outer = 10703 * x[2] + 4433 * x[6];
    uint32_t inner = 4433 * x[2] - 10704 * x[6];
    uint32_t even[4] = {sum + outer, difference + inner, difference - inner, sum - outer};
    uint32_t odd[4] = {
        11363 * x[1] + 9633 * x[3] + 6437 * x[5] + 2260 * x[7],
        9633 * x[1] - 2259 * x[3] - 11362 * x[5] - 6436 * x[7],
        6437 * x[1] - 11362 * x[3] + 2261 * x[5] + 9633 * x[7],
        2260 * x[1] - 6436 * x[3] + 9633 * x[5] - 11363 * x[7],
    };
    for (int i = 0; i < 4; i++) {
        values[i * step] = (int32_t)(even[i] + odd[i]) >> shift;
        values[(7 - i) * step] = (int32_t)(even[i] - odd[i]) >> shift;
    }
}

/* From dequantised coefficients to levels less 128, both row by row. */
ANYWHERE void jpeg_idct(int32_t block[64])
{
    for (int column = 0; column < 8; column++)
        jpeg_idct_pass(block + column, 8, JPEG_COLUMN_SHIFT);
    for (int row = 0; row < 8; row++)
        jpeg_idct_pass(block + 8 * row, 1, JPEG_ROW_SHIFT);
}

/* Upsampling weighs the nearer chroma sample 3 and the farther 1. Past the edges of the image, the
 * outermost samples repeat. Even and odd output columns (or rows) round with different biases:
 *
 *     4:2:0   (blend(blend down, blend down) + 8 or 7) >> 4
 *     4:2:2   the same with one row as both, and 4 or 8
 *     4:4:0   (blend down + 1 or 2) >> 2 */
ANYWHERE int jpeg_blend(int near, int far)
{
    return 3 * near + far;
}

/* From two blends down. */
ANYWHERE uint8_t jpeg_upsample_across(int middle, int beside, int bias)
{
    return (uint8_t)((jpeg_blend(middle, beside) + bias) >> 4);
}

ANYWHERE uint8_t jpeg_upsample_down(int near, int far, int bias)
{
    return (uint8_t)((jpeg_blend(near, far) + bias) >> 2);
}

/* Chroma that is halved across and no wider than this is repeated both ways instead. */
#define JPEG_NARROW_CHROMA 2

ANYWHERE uint8_t jpeg_red(int y, int cr)
{
    return jpeg_clamp(y + ((91881 * (cr - 128) + 32768) >> 16));
}

ANYWHERE uint8_t jpeg_green(int y, int cb, int cr)
{
    return jpeg_clamp(y + ((-22554 * (cb - 128) - 46802 * (cr - 128) + 32768) >> 16));
}

ANYWHERE uint8_t jpeg_blue(int y, int cb)
{
    return jpeg_clamp(y + ((116130 * (cb - 128) + 32768) >> 16));
}
