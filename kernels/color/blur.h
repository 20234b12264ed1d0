/* Two Gaussian blurs of one plane: Pillow's, by boxes, and torchvision's, by weights. */
#pragma once

#include <math.h>
#include <stdbool.h>

#include "kernels/anywhere.h"
#include "kernels/image.h"

#define BOX_PASSES 3
#define BOX_BLUR_LARGEST 64   /* deviation: the sum of a box then fits 15 bits */
#define GAUSSIAN_LONGEST 1023 /* kernel */

/* The levels within `radius` weigh `inner` each, and the next one on either side `outer`. */
struct box_filter {
    int radius;
    uint32_t inner, outer;
    /* The radius is 0, and no result changes if the three weights add up to exactly 2^24. */
    bool narrow;
};

/* Three passes of it have this deviation. */
struct box_filter box_filter_for(float deviation);

ANYWHERE uint8_t box_level(struct box_filter box, uint32_t inner_sum, uint32_t outer_sum)
{
    return (inner_sum * box.inner + outer_sum * box.outer + (1U << 23)) >> 24;
}

/* One pass over a plane, whose neighbours lie `step` apart and are there beyond the edges too. */
struct box_pass {
    const uint8_t *in;
    uint8_t *out;
    ptrdiff_t in_stride, out_stride, step;
    int width, height;
};

/* The weights from the middle outwards. */
struct gaussian {
    int radius;
    float weights[GAUSSIAN_LONGEST / 2 + 1];
};

/* Takes in the two levels or sums that lie equally far from the middle. */
ANYWHERE float gaussian_add(float sum, float weight, float before, float after)
{
    return sum + weight * (before + after);
}

/* `size` is odd. Tails that together weigh less than float32 resolves are left out. */
void gaussian_init(struct gaussian *gaussian, int size, double sigma);

/* These go on to the next multiple of 64 pixels, reading and writing, and from the top row down. */
struct blur_dsp {
    void (*box)(struct box_filter box, struct box_pass pass);
    /* rows[0] is the middle one. */
    void (*gaussian_down)(const struct gaussian *gaussian, const uint8_t *const *rows, float *out,
                          int width);
    void (*gaussian_across)(const struct gaussian *gaussian, const float *in, uint8_t *out,
                            int width);
};

/* `cpu` is cpu_detect(), or fewer of its flags. */
void blur_dsp_init(struct blur_dsp *dsp, unsigned cpu);
void blur_dsp_init_avx2(struct blur_dsp *dsp);
void blur_dsp_init_avx512(struct blur_dsp *dsp);

/* Both blur the first `channels` planes of `in`, which have ROW_SLACK, into `out`, which is packed
 * and has it too. Scratch is aligned to 64 bytes. */

/* Repeats the edges. */
size_t box_blur_scratch_size(struct box_filter box, int width, int height);
void box_blur(const struct blur_dsp *dsp, struct box_filter box, const struct planes *in,
              const struct planes *out, void *scratch);

/* Reflects at the edges. `kernels` are for across and for down. */
size_t gaussian_blur_scratch_size(int width);
void gaussian_blur(const struct blur_dsp *dsp, const struct gaussian kernels[2],
                   const struct planes *in, const struct planes *out, void *scratch);
