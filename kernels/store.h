/* The last step of every sample: levels become elements of the batch's type and layout. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/anywhere.h"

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

/* Looking levels up is slow in SIMD code, so store_init seeks arithmetic that gives the same
 * element for all 256 levels of every channel. fma is the fused multiply-add. */
enum store_form {
    FORM_TABLE,     /* none was found */
    FORM_LINEAR,    /* fma(level, scale, offset) */
    FORM_NORMALIZE, /* x = unit + offset; fma(x, scale, x * scale_rest) */
};

/* unit = fma(level, PER_LEVEL, level * store.unit_rest). With PER_LEVEL_REST that is level / 255,
 * as in ToTensor. With zero it is level * (1 / 255), as in torchvision's v2 transforms.
 * With PER_LEVEL_TO_256 it is exactly level / 256, for Albumentations' (level - mean) * factor. */
#define PER_LEVEL (1.0f / 255)
#define PER_LEVEL_REST ((float)(1.0 / 255 - PER_LEVEL))
#define PER_LEVEL_TO_256 (1.0f / 256 - PER_LEVEL)

/* A term repeats red, green, blue, so that a vector of interleaved pixels can start at any one. */
#define STORE_TERMS 18

/* Immutable once it is in use, and holds no pointers. */
struct store {
    enum pixel_type type;
    enum pixel_layout layout;
    bool shared;
    bool gray;             /* may be set after store_init: only the first channel is stored */
    uint32_t bits[3][256]; /* the element for each channel and level */
    enum store_form form;
    float unit_rest;
    float offset[STORE_TERMS], scale[STORE_TERMS], scale_rest[STORE_TERMS];
};

ANYWHERE size_t pixel_size(enum pixel_type type)
{
    return type == PIXEL_UINT8 ? 1 : type == PIXEL_FLOAT32 ? 4 : 2;
}

static inline int store_channels(const struct store *store)
{
    return store->gray ? 1 : 3;
}

/* `table` is [3][256]: the value of each level in each channel, which the 16-bit types round to
 * nearest, ties to even. It is NULL for PIXEL_UINT8. `shared` says that the destination is a big
 * batch which is read much later, so that stores may bypass the cache. */
void store_init(struct store *store, enum pixel_type type, enum pixel_layout layout,
                const float *table, bool shared);

/* The plain form of dsp.store_row. */
void store_row_c(const struct store *store, const uint8_t *const in[3], int width, void *out,
                 size_t plane_size);

/* What takes its place for a `gray` store. */
void store_gray_row(const struct store *store, const uint8_t *in, int width, void *out);
