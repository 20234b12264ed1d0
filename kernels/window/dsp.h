/* Kernels that make each level from a square window around it, rounded as OpenCV does. They work on
 * rows, may read ROW_SLACK bytes past an input, and may write WINDOW_STEP outputs too many. */
#pragma once

#include <stdbool.h>

#include "kernels/image.h"

#define MAX_WINDOW 255 /* a side, which is odd. A column's sum then fits in 16 bits */
#define WINDOW_STEP 64
#define MEDIAN_SCRATCH_PER_COLUMN 272

/* Output x is the sum of weights[t] * rows[t][x], by one fused multiply-add for each t in turn. */
struct terms {
    const float *rows[MAX_WINDOW];
    float weights[MAX_WINDOW];
    int count;
    bool halves_up; /* else a half is rounded to even */
};

/* A plane with size / 2 more levels on every side than the output has. */
struct median_input {
    uint8_t *levels; /* may be overwritten */
    ptrdiff_t stride;
    int size;
    void *scratch; /* for width + size + WINDOW_STEP columns */
};

struct window_dsp {
    void (*widen)(const uint8_t *levels, float *out, int width);

    /* These two read as far as they write. A sum lies within 2^30 of 0. */
    void (*sum_to_floats)(const struct terms *terms, float *out, int width);
    void (*sum_to_levels)(const struct terms *terms, uint8_t *out, int width);

    /* Adds a row to each column's sum, and takes another away. */
    void (*slide)(uint16_t *sums, const uint8_t *entering, const uint8_t *leaving, int width);

    /* The means of size x size levels, from the sums of width + size - 1 columns. */
    void (*box)(const uint16_t *sums, int size, uint8_t *out, int width);

    /* Writes a packed plane, top to bottom. */
    void (*median)(const struct median_input *in, uint8_t *out, int width, int height);
};

/* `cpu` is cpu_detect(), or fewer of its flags. */
void window_dsp_init(struct window_dsp *dsp, unsigned cpu);

void window_dsp_init_avx2(struct window_dsp *dsp);
void window_dsp_init_avx512(struct window_dsp *dsp);
void wide_box_avx2(const uint16_t *sums, int size, uint8_t *out, int width);
void median_by_histograms_avx2(const struct median_input *in, uint8_t *out, int width, int height);
