/* The losses of a JPEG: libjpeg's encoder as far as the quantised blocks, then the decoder's pixel
 * end. Entropy coding loses nothing, and is left out. */
#pragma once

#include "kernels/color/dsp.h"
#include "kernels/jpeg/arithmetic.h"
#include "kernels/jpeg/jpeg.h"

ANYWHERE int jpeg_cb(int r, int g, int b)
{
    return 128 + ((11059 * (b - r) + 21709 * (b - g) + 32767) >> 16);
}

ANYWHERE int jpeg_cr(int r, int g, int b)
{
    return 128 + ((27439 * (r - g) + 5329 * (r - b) + 32767) >> 16);
}

/* The forward DCT runs along the rows and then down the columns, dropping this many bits. It leaves
 * coefficients eight times their size. */
#define JPEG_FORWARD_ROW_SHIFT 11
#define JPEG_FORWARD_COLUMN_SHIFT 15

/* The "islow" forward DCT, multiplied out. Output k weighs the sums (for even k) or the differences
 * (for odd k) of inputs 0 and 7, 1 and 6, 2 and 5, 3 and 4. */
static const int16_t jpeg_forward_factors[8][4] = {
    {8192, 8192, 8192, 8192},     {11363, 9633, 6437, 2260},   {10703, 4433, -4433, -10703},
    {9633, -2259, -11362, -6436}, {8192, -8192, -8192, 8192},  {6437, -11362, 2261, 9633},
    {4433, -10704, 10704, -4433}, {2260, -6436, 9633, -11363},
};

/* Quantisers row by row, and 1 / (8 * each). */
struct jpeg_divisors {
    int32_t quantisers[64];
    float reciprocals[64];
};

struct lossy_dsp {
    struct color_dsp color;
    struct jpeg_dsp decoder;
    /* A row each of Cb and Cr from two rows of `width` pixels, a multiple of 32. */
    void (*chroma)(uint8_t *const rgb[3], ptrdiff_t stride, uint8_t *cb, uint8_t *cr, int width);
    /* An even number of 8 x 8 pixels side by side, into quantised blocks in zigzag order. */
    void (*quantise)(const uint8_t *in, ptrdiff_t stride, int16_t *blocks, int count,
                     const struct jpeg_divisors *divisors);
};

/* `cpu` is cpu_detect(), or fewer of its flags. */
void lossy_dsp_init(struct lossy_dsp *dsp, unsigned cpu);
void lossy_dsp_init_avx2(struct lossy_dsp *dsp);

size_t lossy_scratch_size(const struct planes *image);

/* In place: as 4:2:0, or as grey if it has one channel. `quality` is 1 to 100. Scratch is aligned
 * to 64 bytes. */
void lossy_round_trip(const struct lossy_dsp *dsp, const struct planes *image, int quality,
                      void *scratch);
