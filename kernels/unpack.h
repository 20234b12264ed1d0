/* Rows of pixels as files store them become planes of levels, as in Pillow's convert("RGB"): alpha
 * is dropped, and no colour profile or gamma is applied. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum pixel_model {
    MODEL_INDEXED, /* through `palette`; grey too. Under 8 bits, the first pixel is highest. */
    MODEL_RGB,
    MODEL_PREMULTIPLIED, /* RGB, and the alpha that it was multiplied by */
    MODEL_CMYK,
    MODEL_YCBCR,
    MODEL_RGB555, /* in a little-endian word, red highest */
    MODEL_RGB565,
    MODEL_GREY12, /* two pixels in three bytes; the top 8 bits count */
    MODEL_INT32,  /* grey, clipped to 0..255 */
    MODEL_FLOAT,  /* the same, rounded down */
};

struct packing {
    enum pixel_model model;
    int bits;      /* per pixel */
    uint8_t at[4]; /* the byte of the pixel that holds each component, or its most significant */
    uint8_t palette[3][256];
};

/* Makes the palette a ramp of `bits` bits from black to white, or from white to black. */
void packing_set_ramp(struct packing *packing, int bits, bool inverted);

/* 1 if every pixel is grey, else 3. */
int packing_channels(const struct packing *packing);

/* Writes `count` pixels of `row`, from `first` on, to `channels` planes. */
void unpack_row(const struct packing *packing, const uint8_t *row, int first, int count,
                uint8_t *const out[3], int channels);

/* Pillow's convert("L"). */
void luma_row(const uint8_t *const rgb[3], int count, uint8_t *out);
