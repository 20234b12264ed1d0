/* JPEG through the seek index. What that decoder declines is handed on to libjpeg-turbo, which
 * therefore gives every verdict: an index is made only of a file that it finds nothing wrong with.
 *
 * A note is a uint32, then perhaps an index. With an index the number is the size of the headers.
 * Alone, it is the enum jpeg_status with which a pass over the whole file ended. */
#pragma once

#include "daemon/codec/codec.h"

extern const struct codec indexed_codec;

/* The part of an indexed file that holds `area` of the image as it is stored. Its `data` is NULL if
 * it has yet to be fetched. */
int indexed_source(struct decoder *decoder, struct rect area, struct jpeg_source *source,
                   struct error *err);
