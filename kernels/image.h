/* The shapes in which pixels travel between decoders, operations and kernels. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Kernels may read this many bytes past the end of a row. What lies there affects no result. */
#define ROW_SLACK 64

/* No side of an image is longer, before or after any operation. */
#define MAX_SIDE 65535

struct rect {
    int x, y, width, height;
};

/* Rows of 8-bit levels, one plane per channel, with no alignment promised. */
struct planes {
    uint8_t *data[3];
    ptrdiff_t stride;
    int width, height;
    int channels; /* 3 for RGB; 1 for grey, which stands for three equal planes */
};

static inline struct planes planes_part(struct planes whole, struct rect area)
{
    for (int c = 0; c < whole.channels; c++)
        whole.data[c] += area.y * whole.stride + area.x;
    whole.width = area.width;
    whole.height = area.height;
    return whole;
}

/* Takes an image as strips of any height, top to bottom. A strip is valid during the call only. */
struct row_sink {
    void (*take)(void *context, const struct planes *strip);
    void *context;
};
