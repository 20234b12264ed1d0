/* Which input pixels make each output pixel along one axis of a resize, and with what weights.
 * The arithmetic is Pillow's or torch's, rounding for rounding. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum filter {
    FILTER_BILINEAR,
    FILTER_NEAREST,
    FILTER_BICUBIC,
    FILTER_LANCZOS,
};

/* Whose resize to equal. Each pass rounds, so the order of the two shows in the levels. */
enum resizer {
    RESIZER_PILLOW_13, /* down first if the height loses over twice the pixels that the width does
                        */
    RESIZER_PILLOW_12, /* down first only if the height shrinks and is over 100 times the width */
    RESIZER_TORCH,     /* across first, with weights of 16 bits; nearest is its "nearest-exact" */
    RESIZER_TORCH_CORNERS, /* the same, but nearest goes by pixels' corners, as its "nearest" does
                            */
};

/* Weights are fixed point, with this many bits after the point. */
#define WEIGHT_BITS 22

/* Outputs are laid out in groups of this many, so that SIMD code can take one per lane. */
#define TAP_GROUP 16

struct axis {
    int in, out;      /* lengths before and after the resize */
    int start, count; /* the outputs that are wanted */
    enum filter filter;
    bool reverse; /* list them last to first */
    enum resizer resizer;
};

struct span {
    int start, count;
};

/* The arrays are 64-byte aligned, and repeat the last output up to a whole group. */
struct taps {
    int count;        /* outputs */
    int most;         /* the greatest length */
    int origin;       /* the input that `first` counts from: the start of the footprint */
    int inputs;       /* the length of the footprint */
    int bits;         /* how many of a weight's WEIGHT_BITS may be other than zero */
    int32_t *first;   /* each output's first input */
    int32_t *length;  /* and how many it has */
    double *centre;   /* its position among the inputs */
    int32_t *weights; /* [group][most][TAP_GROUP]; zero past an output's length */
};

struct dsp;

/* The inputs that the wanted outputs depend on. */
struct span axis_footprint(const struct axis *axis);

/* An upper bound on taps.most. */
int axis_most_taps(const struct axis *axis);

/* What taps.bits will be. */
int axis_weight_bits(const struct axis *axis);

/* The bytes that taps_init needs: a multiple of 64. */
size_t taps_size(const struct axis *axis);

/* `memory` is 64-byte aligned. */
void taps_init(struct taps *taps, void *memory, const struct dsp *dsp, const struct axis *axis);

static inline int taps_groups(int count)
{
    return (count + TAP_GROUP - 1) / TAP_GROUP;
}

/* An output's first weight. The next is TAP_GROUP elements on. */
static inline int32_t *taps_weights(const struct taps *taps, size_t output)
{
    return taps->weights + output / TAP_GROUP * TAP_GROUP * taps->most + output % TAP_GROUP;
}

/* The plain form of dsp.weigh. */
void weigh_c(const struct taps *taps, enum filter filter, double step);
