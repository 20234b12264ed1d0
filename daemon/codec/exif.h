/* The first directory of a TIFF structure, which is also what EXIF is, and the orientation that
 * metadata gives an image. Damage is passed over as Pillow passes over it. */
#pragma once

#include "daemon/codec/bytes.h"

/* Otherwise an orientation is EXIF's number, of which 2 to 8 turn or mirror the image. */
#define NO_ORIENTATION 0

struct directory {
    struct bytes file;
    struct bytes entries; /* up to the first whose values lie outside the file */
    size_t credible;      /* after so many of their bytes, the values outgrow the file */
    bool big_endian;
    size_t word; /* the size of an offset: 8 in a BigTIFF, else 4 */
};

struct field {
    struct bytes values;
    uint64_t count; /* 0 if there is no such field */
    int type;
    bool big_endian;
};

/* False if `file` does not start with a TIFF header. */
bool directory_open(struct directory *directory, struct bytes file);

struct field directory_find(const struct directory *directory, unsigned tag);

/* Value `index`; `otherwise` if there are fewer; UINT64_MAX if it is not a whole number. */
uint64_t field_value(struct field field, uint64_t index, uint64_t otherwise);

int directory_orientation(const struct directory *directory);
int exif_orientation(struct bytes exif);
int xmp_orientation(struct bytes xmp);

/* From the segments before a JPEG's first scan. */
int jpeg_orientation(struct bytes file);
