/* One pixel of a warp. Pillow's Image.transform works in doubles and truncates, so every operation
 * here is in its order. Coordinates are continuous: pixel i covers [i, i + 1). */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include "kernels/anywhere.h"

enum warp_rule {
    /* Pillow's: a point outside the image gives the fill, and one inside sees the edge repeated. */
    WARP_NEAREST,
    WARP_BILINEAR,
    WARP_BICUBIC,
    /* torch's grid_sample, which rounds, and sees black around the image. */
    WARP_GRID_NEAREST,
    WARP_GRID_BILINEAR,
    WARP_RULES,
};

/* (x, y) goes to (m0 x + m1 y + m2, m3 x + m4 y + m5) / (m6 x + m7 y + 1). */
struct projection {
    double m[8];
};

/* Pixel (x, y) of an image has the place origin + y * stride + x. */
struct lattice {
    int width, height, stride, origin;
};

#define WARP_OUTSIDE (-1) /* the place of the fill */

/* Pillow finds the nearest pixels of an affine map by running sums, whose errors are part of the
 * result. They are in fixed point where that fits, unless the map only scales and shifts. */
enum stepping {
    STEPPING_NONE,
    STEPPING_FIXED,
    STEPPING_DOUBLES,
};

/* Pairs are (across, down) in the input. */
struct warp_steps {
    enum stepping stepping;
    uint32_t fixed_start[2], fixed_right[2], fixed_down[2];
    double row_start[2];
};

ANYWHERE uint32_t warp_fixed_at(const struct warp_steps *steps, int axis, int x, int y)
{
    return steps->fixed_start[axis] + x * steps->fixed_right[axis] + y * steps->fixed_down[axis];
}

ANYWHERE bool projection_is_affine(const struct projection *projection)
{
    return projection->m[6] == 0 && projection->m[7] == 0;
}

ANYWHERE void project_point(const struct projection *projection, double *x, double *y)
{
    const double *m = projection->m;
    double across = m[0] * *x + m[1] * *y + m[2], down = m[3] * *x + m[4] * *y + m[5];
    double depth = m[6] * *x + m[7] * *y + 1;
    *x = across / depth;
    *y = down / depth;
}

ANYWHERE bool warp_by_grid(enum warp_rule rule)
{
    return rule >= WARP_GRID_NEAREST;
}

/* Finds the pixel at or before a coordinate, and leaves in `at` how far past it that lies. Returns
 * whether the image counts there. */
ANYWHERE bool warp_split(enum warp_rule rule, int length, double *at, double *whole)
{
    double given = *at, centred = rule == WARP_NEAREST ? given : given - 0.5;
    *whole = rule == WARP_GRID_NEAREST ? rint(centred) : floor(centred);
    *at = centred - *whole;
    double tested = warp_by_grid(rule) ? *whole : given;
    return tested >= (rule == WARP_GRID_BILINEAR ? -1 : 0) && tested < length;
}

ANYWHERE int32_t warp_locate(enum warp_rule rule, const struct lattice *lattice, double *x,
                             double *y)
{
    double column, row;
    if (!warp_split(rule, lattice->width, x, &column) ||
        !warp_split(rule, lattice->height, y, &row))
        return WARP_OUTSIDE;
    return lattice->origin + (int)row * lattice->stride + (int)column;
}

/* The same for the nearest pixel to coordinates with 16 bits after the point. */
ANYWHERE int32_t warp_locate_fixed(const struct lattice *lattice, int32_t x, int32_t y)
{
    int column = x >> 16, row = y >> 16;
    if (column < 0 || column >= lattice->width || row < 0 || row >= lattice->height)
        return WARP_OUTSIDE;
    return lattice->origin + row * lattice->stride + column;
}

ANYWHERE double warp_linear(double a, double b, double t)
{
    return a + (b - a) * t;
}

/* From `b` at t = 0 to `c` at t = 1, by Keys's kernel with a = -1. */
ANYWHERE double warp_cubic(double a, double b, double c, double d, double t)
{
    double fall = a - b;
    return b + t * (c - a + t * (2 * fall + c - d + t * (d - (fall + c))));
}

/* In the rest, `level` points at one channel of four, and rows lie `pitch` bytes apart. */

ANYWHERE double warp_bilinear(const uint8_t *level, int pitch, double x, double y)
{
    return warp_linear(warp_linear(level[0], level[4], x),
                       warp_linear(level[pitch], level[pitch + 4], x), y);
}

ANYWHERE uint8_t warp_bicubic(const uint8_t *level, int pitch, double x, double y)
{
    double rows[4];
    for (int i = 0; i < 4; i++) {
        const uint8_t *row = level + (i - 1) * pitch;
        rows[i] = warp_cubic(row[-4], row[0], row[4], row[8], x);
    }
    double value = warp_cubic(rows[0], rows[1], rows[2], rows[3], y);
    return value <= 0 ? 0 : value >= 255 ? 255 : (uint8_t)value;
}

/* torchvision fades what grid_sample gives into the fill, by how much of it was the image. */
ANYWHERE uint8_t warp_fade(double value, double fill, double cover)
{
    return (uint8_t)rint(warp_linear(fill, value, cover));
}

/* Either bilinear rule. `cover` is the channel that is 1 for the image, and 0 for a black margin.
 */
ANYWHERE uint8_t warp_mix_linear(enum warp_rule rule, const uint8_t *level, const uint8_t *cover,
                                 int pitch, double x, double y, bool fades, uint8_t fill)
{
    double value = warp_bilinear(level, pitch, x, y);
    if (rule == WARP_BILINEAR)
        return (uint8_t)value;
    return fades ? warp_fade(value, fill, warp_bilinear(cover, pitch, x, y)) : (uint8_t)rint(value);
}
