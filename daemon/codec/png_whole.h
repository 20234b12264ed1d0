/* The quick way for a PNG that is sound, not interlaced and not large: libdeflate inflates it all
 * at once, and only the rows and columns up to the wanted area's far corner are unfiltered. */
#pragma once

#include "daemon/codec/png_chunks.h"

/* False, with the raster and the arena as they were, for whatever libpng has to judge. */
bool png_paint_whole(const struct decoder *decoder, struct bytes pixels, struct raster *raster);
