/* What Albumentations' warps share: each output pixel is sampled at a place in the input. */
#pragma once

#include "daemon/pipeline/ops/albumentations/arguments.h"
#include "kernels/opencv/remap.h"

struct remapping {
    struct cv_remap_dsp dsp;
    enum cv_filter filter;
    struct border border;
};

int remapping_init(struct remapping *remapping, Albumentations__Inter interpolation,
                   const Albumentations__Outside *outside, const struct outlook *outlook,
                   struct error *err);

/* One sample's warp. A step makes it the first member of what else it needs, and that is then the
 * context of the functions in `warp`. */
struct map {
    const struct remapping *remapping;
    struct size from, to;
    /* Fills `xs` and `ys` for a row of the output, up to a multiple of CV_PLACES. */
    void (*find_row)(const struct map *map, int y, enum cv_filter filter);
    struct warp warp; /* a step gives what moves points and boxes */

    float *xs, *ys; /* set by remap_pixels() */
};

/* A step calls one and then the other. */
int remap_pixels(struct canvas *canvas, struct map *map, struct error *err);
void remap_targets(struct canvas *canvas, const struct map *map);
