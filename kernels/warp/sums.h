/* Weighted sums in float32, for AugMix's mixture and ElasticTransform's field. Each product is
 * rounded before it is added. They touch nothing outside their `count` elements. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct sums_dsp {
    void (*add_levels)(float *sums, const uint8_t *levels, float weight, size_t count);
    void (*truncate)(const float *sums, uint8_t *levels, size_t count);
    /* out[i] = convolve_one(in + i, ...) */
    void (*convolve)(const float *in, size_t step, const float *weights, int taps, float *out,
                     size_t count);
};

/* The sum is not negative, and far below 2^31. */
static inline uint8_t truncate_sum(float sum)
{
    return sum < 255 ? (uint8_t)sum : 255;
}

static inline float convolve_one(const float *in, size_t step, const float *weights, int taps)
{
    float sum = 0;
    for (int k = 0; k < taps; k++)
        sum += weights[k] * in[k * step];
    return sum;
}

void sums_dsp_init(struct sums_dsp *dsp, unsigned cpu);
void sums_dsp_init_avx2(struct sums_dsp *dsp);
