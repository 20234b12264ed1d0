/* The arguments that Albumentations' geometric steps share. A message may be NULL. */
#pragma once

#include "daemon/pipeline/ops/op.h"
#include "kernels/opencv/filters.h"
#include "proto/ops/albumentations_geometry.pb-c.h"

/* No factor, angle or distance in a parameter is larger. */
#define LARGEST_PARAMETER 1e6

static inline enum cv_filter read_filter(Albumentations__Inter given, enum cv_filter fallback)
{
    return given ? (enum cv_filter)(given - 1) : fallback;
}

/* Sets all of `border` but its widths. */
int read_outside(struct border *border, const Albumentations__Outside *given,
                 const struct outlook *outlook, struct error *err);

static inline int read_sides(struct size *size, int32_t height, int32_t width, struct error *err)
{
    return op_size((int32_t[]){height, width}, 2, size, err);
}
