/* The arithmetic of the photometric steps, one pixel at a time: the specification that every faster
 * version must equal. What is not named for tensors is Pillow's. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/anywhere.h"

ANYWHERE uint8_t color_clamp(int level)
{
    return (uint8_t)(level < 0 ? 0 : level > 255 ? 255 : level);
}

/* Inverts a level from `threshold` (0 to 256) up, and keeps the bits of `mask`. */
ANYWHERE uint8_t fold_level(uint8_t level, int threshold, uint8_t mask)
{
    return (level < threshold ? level : 255 - level) & mask;
}

ANYWHERE uint8_t luma_level(int r, int g, int b)
{
    return (19595 * r + 38470 * g + 7471 * b + 32768) >> 16;
}

ANYWHERE uint8_t tensor_luma_level(int r, int g, int b)
{
    return (uint8_t)fmaf((float)b, 0.114F, fmaf((float)g, 0.587F, (float)r * 0.2989F));
}

/* The SMOOTH filter, from the sum of a 3 x 3 square. A thirteenth is never near enough to a half
 * for the libraries' floats to matter. */
ANYWHERE uint8_t smooth_level(int square, int middle)
{
    return (square + 4 * middle + 6) / 13;
}

/* Three ways to round base + factor * (level - base), all in float32 and all truncating. */
enum blend_form {
    BLEND_PILLOW,
    BLEND_TENSOR,
    BLEND_TENSOR_SHARPNESS,
};

struct blend {
    enum blend_form form;
    float factor, rest; /* which is 1 - factor */
    /* If so, each result is also base + (level - base) * (whole + fraction / 65536), floored. */
    bool fixed;
    int8_t whole;
    int16_t fraction;
};

/* Any finite factor. The second also finds out whether the blend is fixed. */
struct blend blend_of(double factor, enum blend_form form);
struct blend blend_plan(double factor, enum blend_form form);

ANYWHERE uint8_t blend_level(struct blend blend, float base, float level)
{
    float mixed = blend.form == BLEND_PILLOW   ? base + blend.factor * (level - base)
                  : blend.form == BLEND_TENSOR ? fmaf(base, blend.rest, level * blend.factor)
                                               : fmaf(base - level, blend.rest, level);
    return color_clamp((int)mixed);
}

/* What a change of contrast blends with, from the sum of an image's grey levels. */
ANYWHERE float contrast_base(uint64_t sum, size_t area, bool tensor)
{
    return tensor ? (float)sum / (float)area : (float)floor((double)sum / (double)area + 0.5);
}

/* Whether autocontrast changes a channel with these extremes. */
ANYWHERE bool stretches(int least, int most)
{
    return least != most && most - least != 255;
}

ANYWHERE uint8_t stretch_level(int level, int least, int most, bool tensor)
{
    double scale = 255.0 / (most - least), offset = -least * scale;
    float unit = (float)(most - least) * (float)(1.0 / 255);
    return color_clamp(tensor ? (int)((float)(level - least) / unit)
                              : (int)(level * scale + offset));
}

/* How many pixels equalizing gives each level. With 0, the levels stay as they are. */
ANYWHERE uint32_t equalize_step(const uint32_t counts[256], size_t area)
{
    int last = 255;
    while (last > 0 && counts[last] == 0)
        last--;
    return (uint32_t)((area - counts[last]) / 255);
}

/* For a level that has `below` pixels darker than it. */
ANYWHERE uint8_t equalize_level(uint64_t below, uint32_t step)
{
    uint64_t level = (below + step / 2) / step;
    return (uint8_t)(level < 255 ? level : 255);
}
