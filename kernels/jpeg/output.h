/* The pixel end of the decoder: a ring of MCU rows, which blocks fill in any order, and from which
 * the crop leaves top to bottom, upsampled and in RGB. */
#pragma once

#include "kernels/jpeg/jpeg.h"

#define JPEG_RING_ROWS 8

struct jpeg_output {
    const struct jpeg_dsp *dsp;
    const struct jpeg_header *coded;  /* the file's */
    const struct jpeg_header *header; /* the same, or `reduced` */
    struct jpeg_header reduced;
    int halvings[2]; /* of luma and of chroma */
    struct row_sink sink;
    struct rect crop, mcus;
    int side;    /* of a block of `header`, in pixels */
    bool repeat; /* chroma is upsampled by repeating it */
    int next_y;  /* the first row of the image that the sink has not had */

    uint8_t *ring[3]; /* by channel, at the left edge of `mcus` */
    ptrdiff_t stride[3];
    uint8_t *upsampled[2]; /* a row each of Cb and Cr */
    uint8_t *rgb[3];       /* a strip, with luma's stride */
};

size_t jpeg_output_size(const struct jpeg_header *header, struct rect crop);

/* `memory` has jpeg_output_size bytes. */
void jpeg_output_init(struct jpeg_output *output, const struct jpeg_dsp *dsp,
                      const struct jpeg_header *header, struct jpeg_request request,
                      uint8_t *memory);

/* Where the ring keeps row `y` of a channel, counted in that channel's own samples. */
static inline uint8_t *jpeg_ring_row(const struct jpeg_output *output, int channel, int y)
{
    int rows = JPEG_RING_ROWS * 8 * (channel ? 1 : output->header->luma_down);
    return output->ring[channel] + (y & (rows - 1)) * output->stride[channel];
}

/* Transforms `count` MCUs of one row, with DC as values, into the ring, and clears them. They lie
 * within `mcus`, and come from left to right. */
void jpeg_output_mcus(struct jpeg_output *output, int16_t *blocks, int row, int column, int count);

/* Sends on what an MCU row completes. Rows come in order, and the one before is still needed. */
void jpeg_output_row(struct jpeg_output *output, int mcu_row);
