/* Borders around an image, as numpy.pad makes them. */
#pragma once

#include "kernels/image.h"

enum pad_mode {
    PAD_CONSTANT,
    PAD_EDGE,
    PAD_REFLECT,   /* c b | a b c */
    PAD_SYMMETRIC, /* b a | a b c */
};

/* Where place `at` of an endless line takes its level from, or -1 for the fill. */
int pad_source(int at, int size, enum pad_mode mode);

/* Fills `to` with `from`, placed at (left, top), and the border. Both have three channels. */
void pad_image(const struct planes *to, const struct planes *from, int left, int top,
               enum pad_mode mode, const uint8_t fill[3]);
