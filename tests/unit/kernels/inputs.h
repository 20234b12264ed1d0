/* Inputs that the tests of resizing and storing share. */
#pragma once

#include "kernels/taps.h"
#include "tests/unit/harness.h"

/* From 1 to `most`, with small ones common. */
static inline int random_side(int most)
{
    return harness_between(1,
                           harness_random() % 3 ? harness_between(1, most) : 1 + (most - 1) / 16);
}

/* All of `length`, or a part. */
static inline struct span random_span(int length)
{
    int count = harness_random() & 1 ? length : harness_between(1, length);
    return (struct span){harness_between(0, length - count), count};
}

/* A guarded buffer of noise, or of black and white, which drives the sums to their limits. */
static inline uint8_t *random_levels(size_t size)
{
    uint8_t *levels = harness_buffer(size, 1);
    if (harness_random() % 3 == 0)
        for (size_t i = 0; i < size; i++)
            levels[i] = levels[i] & 1 ? 255 : 0;
    return levels;
}

/* torchvision's ToTensor, or v2's ToDtype, and then Normalize. */
static inline void normalize_table(float table[3][256], const float mean[3], const float std[3],
                                   bool v2)
{
    for (int c = 0; c < 3; c++)
        for (int level = 0; level < 256; level++)
            table[c][level] = ((v2 ? level * (1.0f / 255) : level / 255.0f) - mean[c]) / std[c];
}

static inline void imagenet_table(float table[3][256])
{
    normalize_table(table, (float[]){0.485f, 0.456f, 0.406f}, (float[]){0.229f, 0.224f, 0.225f},
                    false);
}
