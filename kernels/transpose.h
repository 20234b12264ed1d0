/* Swaps the rows and columns of an image. */
#pragma once

#include "kernels/image.h"

struct transpose_dsp {
    /* One plane, whose sides are given as they are in `in`. Touches nothing outside it. */
    void (*plane)(const uint8_t *in, ptrdiff_t in_stride, int width, int height, uint8_t *out,
                  ptrdiff_t out_stride);
};

void transpose_dsp_init(struct transpose_dsp *dsp, unsigned cpu);

void transpose_plane_c(const uint8_t *in, ptrdiff_t in_stride, int width, int height, uint8_t *out,
                       ptrdiff_t out_stride);
void transpose_plane_avx2(const uint8_t *in, ptrdiff_t in_stride, int width, int height,
                          uint8_t *out, ptrdiff_t out_stride);
void transpose_plane_neon(const uint8_t *in, ptrdiff_t in_stride, int width, int height,
                          uint8_t *out, ptrdiff_t out_stride);
