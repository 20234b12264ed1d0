/* Kernels on float32 values, for the steps after Normalize. None touches anything past `count`. */
#pragma once

#include "kernels/image.h"
#include "kernels/store.h"

/* What GaussianNoise adds to a value or a level. */
struct jitter {
    float mean, sigma;
    bool clip; /* to [0, 1], or to the levels, which otherwise wrap round */
};

enum mix_kind {
    MIX_NONE,
    MIX_WEIGHTED,
    MIX_BOX, /* which is the partner's */
};

/* How a sample takes from its partner. */
struct mix {
    enum mix_kind kind;
    float weights[2]; /* the sample's own, then its partner's: for labels too */
    struct rect box;
};

struct values_dsp {
    /* As dsp.store_row, but it rounds values and uses no table. For PIXEL_UINT8 they are levels. */
    void (*store_row)(const struct store *store, const float *const in[3], size_t count, void *out,
                      size_t plane_size);
    void (*reverse)(const float *in, size_t count, float *out);
    void (*normalize)(float *values, size_t count, float mean, float std);
    /* The first weight is that of `values`. */
    void (*blend)(float *values, const float *others, size_t count, const float weights[2]);
    void (*jitter)(float *values, const float *normals, size_t count, struct jitter jitter);
    /* The noise is below 2^15 in size. */
    void (*jitter_levels)(uint8_t *levels, const float *normals, size_t count,
                          struct jitter jitter);
};

void values_dsp_init(struct values_dsp *dsp, unsigned cpu);

/* The bytes from one pixel of a stored row to the next. */
static inline size_t store_pixel_step(const struct store *store)
{
    return pixel_size(store->type) * (store->layout == LAYOUT_NCHW ? 1 : store_channels(store));
}

/* PyTorch's cast drops the fraction, and wraps round below zero. */
ANYWHERE uint8_t level_cast(float value)
{
    return (uint8_t)(int)value;
}

/* Each product and sum rounds, as in PyTorch. */

static inline float value_normalized(float value, float mean, float std)
{
    return (value - mean) / std;
}

ANYWHERE float value_blended(float value, float other, const float weights[2])
{
    return value * weights[0] + other * weights[1];
}

static inline float value_jittered(float value, float normal, struct jitter jitter)
{
    value += jitter.mean + normal * jitter.sigma;
    return !jitter.clip ? value : value < 0 ? 0 : value > 1 ? 1 : value;
}

static inline uint8_t level_jittered(uint8_t level, float normal, struct jitter jitter)
{
    int sum = level + (int)(jitter.mean + normal * jitter.sigma);
    return (uint8_t)(!jitter.clip ? sum : sum < 0 ? 0 : sum > 255 ? 255 : sum);
}

/* The plain forms, which the faster ones leave the ends of rows to. */
extern const struct values_dsp values_c;

void values_dsp_init_avx2(struct values_dsp *dsp);
