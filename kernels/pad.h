/* Borders around an image, as numpy.pad makes them. */
#pragma once

#include "kernels/anywhere.h"
#include "kernels/image.h"

enum pad_mode {
    PAD_CONSTANT,
    PAD_EDGE,
    PAD_REFLECT,   /* c b | a b c */
    PAD_SYMMETRIC, /* b a | a b c */
    PAD_WRAP,      /* b c | a b c */
};

/* After how many places an endless line that mirrors or wraps repeats itself. */
ANYWHERE int pad_period(int size, enum pad_mode mode)
{
    return mode == PAD_WRAP || size == 1 ? size : mode == PAD_REFLECT ? 2 * size - 2 : 2 * size;
}

/* Where place `at` of an endless line takes its level from, or -1 for the fill. */
ANYWHERE int pad_source(int at, int size, enum pad_mode mode)
{
    if (at >= 0 && at < size)
        return at;
    if (mode == PAD_CONSTANT)
        return -1;
    if (mode == PAD_EDGE)
        return at < 0 ? 0 : size - 1;
    int period = pad_period(size, mode), phase = (at % period + period) % period;
    return phase < size ? phase : period - phase - (mode == PAD_SYMMETRIC);
}

/* Fills `to` with `from`, placed at (left, top), and the border. Both have three channels. */
void pad_image(const struct planes *to, const struct planes *from, int left, int top,
               enum pad_mode mode, const uint8_t fill[3]);
