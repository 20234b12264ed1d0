/* The last step of every sample: levels become elements of the batch's type and layout. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum pixel_type {
    PIXEL_FLOAT16,
    PIXEL_BFLOAT16,
    PIXEL_FLOAT32,
    PIXEL_UINT8,
};

enum pixel_layout {
    LAYOUT_NHWC,
    LAYOUT_NCHW,
};

/* Immutable after store_init, and holds no pointers. */
struct store {
    enum pixel_type type;
    enum pixel_layout layout;
    bool shared;
    uint32_t bits[3][256]; /* the element for each channel and level */
};

size_t pixel_size(enum pixel_type type);

/* `table` is [3][256]: the value of each level in each channel, which the 16-bit types round to
 * nearest, ties to even. It is NULL for PIXEL_UINT8. `shared` says that the destination is a big
 * batch which is read much later, so that stores may bypass the cache. */
void store_init(struct store *store, enum pixel_type type, enum pixel_layout layout,
                const float *table, bool shared);

/* The plain form of dsp.store_row. */
void store_row_c(const struct store *store, const uint8_t *const in[3], int width, void *out,
                 size_t plane_size);
