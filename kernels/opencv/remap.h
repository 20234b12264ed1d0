/* What cv2.warpAffine and cv2.remap do with each place in the source: OpenCV 5's interpolation in
 * float32, where whole numbers are the middles of pixels. */
#pragma once

#include <math.h>

#include "kernels/opencv/filters.h"
#include "kernels/pad.h"

/* Places come in arrays that go on to a multiple of this, and are 32-byte aligned. */
#define CV_PLACES 8

/* No place counts as farther from the image. */
#define CV_FARTHEST 0x1p22f

/* Lanczos's filter rounds places to so many steps in a pixel. */
#define CV_PHASE_BITS 5
#define CV_PHASES (1 << CV_PHASE_BITS)

/* Pixels are red | green << 8 | blue << 16, so that one load takes a run of taps in all channels.
 * There are fewer than 2^31. */
struct cv_source {
    const uint32_t *pixels;
    int width, height;
    enum pad_mode border;
    uint32_t fill;
    const float (*lanczos)[CV_PHASES]; /* the table's own */
};

/* Writes exactly `count` levels to each channel. */
typedef void cv_sampler(const struct cv_source *source, const float *xs, const float *ys, int count,
                        uint8_t *const out[3]);

struct cv_remap_dsp {
    /* Makes a row of a source. May read and write ROW_SLACK bytes past each row. */
    void (*interleave)(const uint8_t *const in[3], int width, uint32_t *pixels);
    /* places[i] = fma(step, i, start) */
    void (*line)(float start, float step, int count, float *places);
    /* Moves places to the nearest pixel as Intel's IPP does: ties go up, but not out of the image.
     */
    void (*snap)(float *places, int count, int side);
    cv_sampler *nearest, *linear, *cubic, *lanczos4;
    float lanczos[8][CV_PHASES];
};

void cv_remap_dsp_init(struct cv_remap_dsp *dsp, unsigned cpu);
void cv_remap_dsp_init_avx2(struct cv_remap_dsp *dsp);

/* Warps have no area filter, and no exact ones: the plain ones stand in. */
cv_sampler *cv_sampler_of(const struct cv_remap_dsp *dsp, enum cv_filter filter);

/* Compiles sample(taps, ...) for each filter, and defines use_samplers(dsp). */
#define CV_SAMPLERS(sample)                            \
    CV_SAMPLER(sample, 1)                              \
    CV_SAMPLER(sample, 2)                              \
    CV_SAMPLER(sample, 4)                              \
    CV_SAMPLER(sample, 8)                              \
    static void use_samplers(struct cv_remap_dsp *dsp) \
    {                                                  \
        dsp->nearest = sample##_1;                     \
        dsp->linear = sample##_2;                      \
        dsp->cubic = sample##_4;                       \
        dsp->lanczos4 = sample##_8;                    \
    }

#define CV_SAMPLER(sample, taps)                                                                  \
    static void sample##_##taps(const struct cv_source *source, const float *xs, const float *ys, \
                                int count, uint8_t *const out[3])                                 \
    {                                                                                             \
        sample(taps, source, xs, ys, count, out);                                                 \
    }

/* The arithmetic of one pixel. */

static inline float cv_within_reach(float place)
{
    float above = place > -CV_FARTHEST ? place : -CV_FARTHEST;
    return above < CV_FARTHEST ? above : CV_FARTHEST;
}

/* The pixel that a place lies in. Ties go to the even one. */
static inline int cv_nearest(float place)
{
    return (int)(cv_within_reach(place) + 0x1.8p23f - 0x1.8p23f);
}

/* y * width + x after the border's rule, or -1 for the fill. */
static inline int32_t cv_index(const struct cv_source *source, int x, int y)
{
    int column = pad_source(x, source->width, source->border);
    int row = pad_source(y, source->height, source->border);
    return column < 0 || row < 0 ? -1 : row * source->width + column;
}

/* Returns the first of a place's 1, 2, 4 or 8 taps along one axis. Two have only the weight of the
 * second. */
static inline int cv_weigh(const struct cv_source *source, int taps, float given, float *weights)
{
    float place = cv_within_reach(given), before = floorf(place), fraction = place - before;
    if (taps == 1)
        return cv_nearest(place);
    if (taps == 8) {
        int steps = (int)rintf(place * CV_PHASES);
        for (int i = 0; i < 8; i++)
            weights[i] = source->lanczos[i][steps & (CV_PHASES - 1)];
        return (steps >> CV_PHASE_BITS) - 3;
    }
    if (taps == 4)
        CV_CUBIC_WEIGHTS(fraction, weights);
    else
        weights[0] = fraction;
    return (int)before + 1 - taps / 2;
}

static inline float cv_mix(int taps, const float *values, const float *weights)
{
    if (taps <= 2)
        return taps == 1 ? values[0] : fmaf(weights[0], values[1] - values[0], values[0]);
    float sum = values[0] * weights[0];
    for (int i = 1; i < taps; i++)
        sum = fmaf(values[i], weights[i], sum);
    return sum;
}
