/* OpenCV's blur(), medianBlur(), filter2D() and sepFilter2D() on one plane, with their default
 * borders: the median repeats the edge, and the others reflect about it. */
#pragma once

#include "kernels/window/dsp.h"

enum window_kind {
    WINDOW_BOX,
    WINDOW_MEDIAN,
    WINDOW_SPARSE,    /* `count` weights, each with its place */
    WINDOW_SEPARABLE, /* `size` weights, across and then down */
};

struct window {
    enum window_kind kind;
    int size, count;
    float weights[MAX_WINDOW];
    uint8_t columns[MAX_WINDOW], rows[MAX_WINDOW];
    bool halves_up;
};

uint64_t window_scratch_size(const struct window *window, int width, int height);

/* Filters one channel into a packed plane with ROW_SLACK after it. `scratch` is aligned to 64. */
void window_filter(const struct window_dsp *dsp, const struct window *window,
                   const struct planes *in, int channel, uint8_t *out, void *scratch);
