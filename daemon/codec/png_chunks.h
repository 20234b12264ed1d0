/* The chunks of a PNG, judged as Pillow judges them. libpng would refuse files that Pillow reads (a
 * wrong checksum on the pixels, a missing end) and read some that it refuses. */
#pragma once

#include "daemon/codec/raster.h"

#define PNG_HEADER_SIZE 13

struct png_chunk {
    char name[5];      /* shorter than four letters if the file ends in it */
    uint32_t length;   /* as declared */
    struct bytes data; /* as far as it is there */
    struct bytes checksum;
};

struct png_outline {
    uint8_t header[PNG_HEADER_SIZE]; /* IHDR */
    struct bytes palette;
    struct bytes pixels; /* the file from the first IDAT chunk on */
    int orientation;
};

/* False if not even a length is left. */
bool png_next_chunk(struct bytes *file, struct png_chunk *chunk);

static inline bool png_chunk_is(const struct png_chunk *chunk, const char *name)
{
    return strcmp(chunk->name, name) == 0;
}

/* Checks everything but the pixel data. */
int png_outline(struct png_outline *outline, const struct decoder *decoder, struct error *err);

/* What became of some zlib data. */
struct inflation {
    uint64_t size; /* of the output so far */
    bool ended, damaged;
    uint64_t last_part; /* how much of the output came from the last chunk */
};

/* What the run of IDAT chunks at the start of `pixels` inflates to, up to a little over `limit`. */
int png_measure(struct inflation *inflation, struct bytes pixels, uint64_t limit,
                struct arena *arena, struct error *err);
