/* Contrast-limited adaptive histogram equalisation, as OpenCV's CLAHE does it. */
#pragma once

#include "kernels/spaces/dsp.h"

#define CLAHE_MAX_TILES 256 /* each way */

struct clahe {
    int across, down; /* tiles */
    double clip_limit;
};

uint64_t clahe_scratch_size(const struct clahe *clahe, int width);

/* Changes a packed plane in place. `scratch` is aligned for words. */
void clahe_apply(const struct spaces_dsp *dsp, const struct clahe *clahe, uint8_t *levels,
                 int width, int height, void *scratch);
