/* cv2.resize on 8-bit images: across first, into lines that keep more than 8 bits, and then down.
 * Only the area filter antialiases. */
#pragma once

#include "kernels/image.h"
#include "kernels/opencv/resize_taps.h"

/* A line holds three channels, taps->pitch apart, and is 32-byte aligned. The passes across fill
 * one from rows with ROW_SLACK. The passes down make exactly `width` levels of one channel. */
struct cv_resize_dsp {
    /* For the rules of two taps. */
    void (*pairs_across)(const struct cv_taps *taps, const uint8_t *const in[3], int16_t *line);
    void (*pairs_down)(const int16_t *upper, const int16_t *lower, const int weights[2],
                       uint8_t *out, int width);

    /* For the others. The taps are summed in order, and the sum down is multiplied by `gain`. */
    void (*across)(const struct cv_taps *taps, const uint8_t *const in[3], float *line);
    void (*down)(const float *const *in, const float *weights, int length, float gain, uint8_t *out,
                 int width);
    /* In place of `down` for whole weights, where a sum has more bits than a float. */
    void (*whole_down)(const float *const *in, const float *weights, int length, uint8_t *out,
                       int width);
};

void cv_resize_dsp_init(struct cv_resize_dsp *dsp, unsigned cpu);
void cv_resize_dsp_init_avx2(struct cv_resize_dsp *dsp);

struct cv_scaling {
    struct cv_axis x, y;
    enum cv_filter filter;
};

size_t cv_resize_size(const struct cv_scaling *scaling);

/* Both images have three channels. `scratch` has cv_resize_size() bytes, 64-byte aligned. */
void cv_resize(const struct cv_resize_dsp *dsp, const struct cv_scaling *scaling,
               const struct planes *in, const struct planes *out, void *scratch);

/* The arithmetic of one level. */

static inline int16_t cv_pair_across(const uint8_t *in, const int16_t *weights)
{
    return (int16_t)((in[0] * weights[0] + in[1] * weights[1]) >> 4);
}

static inline uint8_t cv_pair_down(int upper, int lower, const int weights[2])
{
    return ((upper * weights[0] >> 16) + (lower * weights[1] >> 16) + 2) >> 2;
}

#define CV_WHOLE_BITS 22 /* after the point, in a product of two whole weights */
