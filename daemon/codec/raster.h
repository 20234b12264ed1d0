/* What the codecs other than JPEG's share. They decode the whole file, in whatever order it has,
 * and a raster keeps the pixels that fall inside the wanted area. */
#pragma once

#include "daemon/codec/bytes.h"
#include "daemon/codec/codec.h"
#include "kernels/unpack.h"

struct raster {
    const struct packing *packing;
    struct rect area;
    struct planes planes;
};

static inline struct bytes decoder_bytes(const struct decoder *decoder)
{
    return (struct bytes){decoder->data, decoder->size};
}

/* Gives the decoder a zeroed state, and returns it. */
void *decoder_new_state(struct decoder *decoder, size_t size, struct error *err);

/* Sets the decoder's size, if it is within the limits. */
int decoder_set_size(struct decoder *decoder, uint64_t width, uint64_t height, struct error *err);

/* Planes in the arena, with their levels unset. */
int planes_alloc(struct planes *planes, struct arena *arena, int width, int height, int channels,
                 struct error *err);

/* The raster starts black. */
int raster_init(struct raster *raster, struct arena *arena, const struct packing *packing,
                struct rect area, struct error *err);

/* Sets every pixel to a packed one. */
void raster_fill(struct raster *raster, const uint8_t *pixel);

/* Takes `count` packed pixels, which belong in row `y` at columns x, x + step, and so on. */
void raster_put(struct raster *raster, const uint8_t *row, int x, int y, int count, int step);

/* Takes the rows of `place` from `data`, where they lie `stride` apart, and returns how many were
 * wholly there. */
int raster_put_rows(struct raster *raster, struct bytes data, uint64_t stride, struct rect place,
                    bool bottom_up);

static inline uint64_t packed_size(uint64_t pixels, int bits)
{
    return divide_up(pixels * bits, 8);
}

/* How many rows of `size` bytes, `stride` apart, lie wholly in `available` bytes. */
static inline uint64_t whole_rows(uint64_t available, uint64_t size, uint64_t stride)
{
    return available < size ? 0 : (available - size) / MAX(stride, 1) + 1;
}

int ends_in_header(const char *format, struct error *err);
int ends_at_row(const char *format, uint64_t row, int height, struct error *err);
