#include "kernels/color/lossy.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/cpu.h"
#include "kernels/jpeg/output.h"
#include "kernels/jpeg/syntax.h"

/* Tables K.1 and K.2 of ITU-T T.81, for luma and chroma. */
static const uint8_t standard_quantisers[2][8][8] = {
    {{16, 11, 10, 16, 24, 40, 51, 61},
     {12, 12, 14, 19, 26, 58, 60, 55},
     {14, 13, 16, 24, 40, 57, 69, 56},
     {14, 17, 22, 29, 51, 87, 80, 62},
     {18, 22, 37, 56, 68, 109, 103, 77},
     {24, 35, 55, 64, 81, 104, 113, 92},
     {49, 64, 78, 87, 103, 121, 120, 101},
     {72, 92, 95, 98, 112, 100, 103, 99}},
    {{17, 18, 24, 47, 99, 99, 99, 99},
     {18, 21, 26, 66, 99, 99, 99, 99},
     {24, 26, 56, 99, 99, 99, 99, 99},
     {47, 66, 99, 99, 99, 99, 99, 99},
     {99, 99, 99, 99, 99, 99, 99, 99},
     {99, 99, 99, 99, 99, 99, 99, 99},
     {99, 99, 99, 99, 99, 99, 99, 99},
     {99, 99, 99, 99, 99, 99, 99, 99}},
};

static void chroma_c(uint8_t *const rgb[3], ptrdiff_t stride, uint8_t *cb, uint8_t *cr, int width)
{
    for (int x = 0; x < width / 2; x++) {
        int blue = 1 + x % 2, red = blue;
        for (int i = 0; i < 4; i++) {
            ptrdiff_t at = i / 2 * stride + 2 * x + i % 2;
            blue += jpeg_cb(rgb[0][at], rgb[1][at], rgb[2][at]);
            red += jpeg_cr(rgb[0][at], rgb[1][at], rgb[2][at]);
        }
        cb[x] = blue >> 2;
        cr[x] = red >> 2;
    }
}

static void forward_pass(int32_t *values, int step, int shift)
{
    int32_t folded[2][4];
    for (int i = 0; i < 4; i++) {
        folded[0][i] = values[i * step] + values[(7 - i) * step];
        folded[1][i] = values[i * step] - values[(7 - i) * step];
    }
    for (int k = 0; k < 8; k++) {
        int32_t sum = 1 << (shift - 1);
        for (int i = 0; i < 4; i++)
            sum += jpeg_forward_factors[k][i] * folded[k % 2][i];
        values[k * step] = sum >> shift;
    }
}

static void quantise_c(const uint8_t *in, ptrdiff_t stride, int16_t *blocks, int count,
                       const struct jpeg_divisors *divisors)
{
    for (int n = 0; n < count; n++, in += 8, blocks += 64) {
        int32_t values[64];
        for (int i = 0; i < 64; i++)
            values[i] = in[i / 8 * stride + i % 8] - 128;
        for (int row = 0; row < 8; row++)
            forward_pass(values + 8 * row, 1, JPEG_FORWARD_ROW_SHIFT);
        for (int column = 0; column < 8; column++)
            forward_pass(values + column, 8, JPEG_FORWARD_COLUMN_SHIFT);
        for (int i = 0; i < 64; i++) {
            int value = values[jpeg_zigzag[i]], half = 4 * divisors->quantisers[jpeg_zigzag[i]];
            blocks[i] = (int16_t)((value + (value < 0 ? -half : half)) / (2 * half));
        }
    }
}

void lossy_dsp_init(struct lossy_dsp *dsp, unsigned cpu)
{
    *dsp = (struct lossy_dsp){.chroma = chroma_c, .quantise = quantise_c};
    color_dsp_init(&dsp->color, cpu);
    jpeg_dsp_init(&dsp->decoder, cpu);
#ifdef HAVE_X86
    if (cpu & CPU_AVX2)
        lossy_dsp_init_avx2(dsp);
#endif
}

/* The image goes through one row of MCUs at a time. */
struct trip {
    const struct lossy_dsp *dsp;
    struct planes rest;        /* the rows that have not come back yet */
    struct jpeg_header header; /* with the quantisers of luma, then of both chromas */
    struct jpeg_divisors divisors[2];
    struct jpeg_output output;
    ptrdiff_t stride; /* of the strips */
    uint8_t *strips[3], *chroma[2];
    int16_t *blocks;
};

/* Bytes for each column: three strips of 16 rows, two of 8, and 8 coefficients. */
#define COLUMN_BYTES (3 * 16 + 2 * 8 + 8 * sizeof(int16_t))

static ptrdiff_t strip_stride(int width)
{
    return 32 * jpeg_divide_up(width, 32);
}

static struct jpeg_header header_for(const struct planes *image)
{
    int blocks = image->channels == 1 ? 1 : 2;
    return (struct jpeg_header){.width = image->width,
                                .height = image->height,
                                .channels = image->channels,
                                .luma_across = blocks,
                                .luma_down = blocks,
                                .mcu_columns = jpeg_divide_up(image->width, 8 * blocks),
                                .mcu_rows = jpeg_divide_up(image->height, 8 * blocks)};
}

size_t lossy_scratch_size(const struct planes *image)
{
    struct jpeg_header header = header_for(image);
    return COLUMN_BYTES * strip_stride(image->width) +
           jpeg_output_size(&header, (struct rect){0, 0, image->width, image->height});
}

static void scale_quantisers(struct trip *trip, int kind, int quality)
{
    int percent = quality < 50 ? 5000 / quality : 200 - 2 * quality;
    for (int i = 0; i < 64; i++) {
        int place = jpeg_zigzag[i], standard = standard_quantisers[kind][place / 8][place % 8];
        int quantiser = jpeg_min(jpeg_max((standard * percent + 50) / 100, 1), 255);
        trip->header.components[kind].quantisers[i] = quantiser;
        trip->divisors[kind].quantisers[place] = quantiser;
        trip->divisors[kind].reciprocals[place] = 0.125F / (float)quantiser;
    }
}

static void take_strip(void *context, const struct planes *strip)
{
    struct planes *rest = &((struct trip *)context)->rest;
    for (int c = 0; c < rest->channels; c++)
        for (int y = 0; y < strip->height; y++, rest->data[c] += rest->stride)
            memcpy(rest->data[c], strip->data[c] + y * strip->stride, strip->width);
}

/* Past the image's edges, its last column and row repeat. */
static void fill_strips(const struct trip *trip, const struct planes *image, int top, int rows)
{
    for (int c = 0; c < image->channels; c++)
        for (int y = 0; y < rows; y++) {
            uint8_t *row = trip->strips[c] + y * trip->stride;
            memcpy(row, image->data[c] + jpeg_min(top + y, image->height - 1) * image->stride,
                   image->width);
            memset(row + image->width, row[image->width - 1], trip->stride - image->width);
        }
}

/* Leaves luma in the first strip. Below the image it is the last row of chroma that repeats. */
static void convert_strips(const struct trip *trip, int rows_left)
{
    ptrdiff_t stride = trip->stride;
    for (int y = 0; y < 8; y++) {
        ptrdiff_t from = 2 * jpeg_min(y, (rows_left - 1) / 2) * stride;
        uint8_t *rgb[3] = {trip->strips[0] + from, trip->strips[1] + from, trip->strips[2] + from};
        trip->dsp->chroma(rgb, stride, trip->chroma[0] + y * stride, trip->chroma[1] + y * stride,
                          (int)stride);
    }
    trip->dsp->color.luma(trip->strips, trip->strips[0], 16 * stride, false);
}

/* A row of blocks, into row `y` of its channel. */
static void pass_blocks(const struct trip *trip, const uint8_t *in, int channel, int y)
{
    int kind = channel > 0;
    int count = trip->header.mcu_columns * (kind ? 1 : trip->header.luma_across);
    trip->dsp->quantise(in, trip->stride, trip->blocks, count + count % 2, &trip->divisors[kind]);
    trip->dsp->decoder.idct(jpeg_ring_row(&trip->output, channel, y), trip->output.stride[channel],
                            (struct jpeg_blocks){trip->blocks, 64, 128, count},
                            trip->header.components[kind].quantisers);
}

void lossy_round_trip(const struct lossy_dsp *dsp, const struct planes *image, int quality,
                      void *scratch)
{
    uint8_t *memory = scratch;
    ptrdiff_t stride = strip_stride(image->width);
    struct trip trip = {.dsp = dsp,
                        .rest = *image,
                        .header = header_for(image),
                        .stride = stride,
                        .strips = {memory, memory + 16 * stride, memory + 32 * stride},
                        .chroma = {memory + 48 * stride, memory + 56 * stride},
                        .blocks = (int16_t *)(memory + 64 * stride)};
    struct row_sink sink = {take_strip, &trip};
    for (int kind = 0; kind < 2; kind++)
        scale_quantisers(&trip, kind, quality);
    jpeg_output_init(&trip.output, &dsp->decoder, &trip.header,
                     (struct jpeg_request){{0, 0, image->width, image->height}, 0, sink},
                     memory + COLUMN_BYTES * stride);
    for (int row = 0, tall = 8 * trip.header.luma_down; row < trip.header.mcu_rows; row++) {
        fill_strips(&trip, image, row * tall, tall);
        if (image->channels == 3)
            convert_strips(&trip, image->height - row * tall);
        for (int y = 0; y < tall; y += 8)
            pass_blocks(&trip, trip.strips[0] + y * stride, 0, row * tall + y);
        for (int c = 1; c < image->channels; c++)
            pass_blocks(&trip, trip.chroma[c - 1], c, 8 * row);
        jpeg_output_row(&trip.output, row);
    }
}
