/* How the first image of a TIFF is stored, for the kinds that Pillow reads. */
#pragma once

#include "daemon/codec/exif.h"
#include "daemon/codec/raster.h"

#define TIFF_MAX_SAMPLES 6

struct tiff_layout {
    struct directory directory;
    int width, height;
    unsigned compression, photometric;
    int samples, sample_bits;
    int planes;         /* 1 if a pixel's samples lie together, else how many count */
    bool bits_reversed; /* in every byte */
    /* Of a pixel with its samples together: in the file's byte order, or if the file is compressed
     * in this machine's. */
    struct packing packing;
};

/* Also sets what decoder_open() must. */
int tiff_read_layout(struct tiff_layout *layout, struct decoder *decoder, struct error *err);

static inline uint64_t tiff_value(const struct tiff_layout *layout, unsigned tag,
                                  uint64_t otherwise)
{
    return field_value(directory_find(&layout->directory, tag), 0, otherwise);
}
