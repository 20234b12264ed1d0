/* Reads the class of each pixel from an image file: a palette's indices, or grey values of up to
 * 16 bits. */
#pragma once

#include "daemon/pipeline/source.h"
#include "daemon/targets/shapes.h"

/* Fills the stencil, whose size the file must have. */
int mask_file_read(const struct source *source, struct worker *worker, const char *name,
                   const struct stencil *stencil, struct error *err);
