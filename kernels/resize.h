/* The two passes of a resize, on rows of one plane. Each output is the weighted sum of its taps,
 * rounded and clipped to a level. dsp.h has their contracts. */
#pragma once

#include "kernels/anywhere.h"
#include "kernels/taps.h"

/* The most rows that dsp.resize_down mixes. */
#define MAX_DOWN_TAPS 256

/* A horizontal pass: its taps, and the same as an instruction set's dsp.plan_across packs them. */
struct across {
    struct taps taps;
    int method;   /* the planner's note to its kernel */
    void *packed; /* across_packed_size bytes, 64-byte aligned */
};

/* Room for any instruction set's packing of `count` outputs of at most `most` taps. */
static inline size_t across_packed_size(int count, int most)
{
    return (size_t)taps_groups(count) * TAP_GROUP * (most + 32) * sizeof(int32_t);
}

ANYWHERE uint8_t level_of_sum(int32_t sum)
{
    int32_t level = (sum + (1 << (WEIGHT_BITS - 1))) >> WEIGHT_BITS;
    return level < 0 ? 0 : level > 255 ? 255 : level;
}

void plan_across_c(struct across *across);
void resize_across_c(const struct across *across, const uint8_t *const *in, uint8_t *const *out,
                     int rows);
void mirror_row_c(const uint8_t *in, int width, uint8_t *out);
void resize_down_c(const uint8_t *const *in, const int32_t *weights, int taps, uint8_t *out,
                   int size);
