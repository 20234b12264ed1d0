/* What Albumentations' operations that move no pixel share. */
#pragma once

#include "daemon/pipeline/ops/color/adjust.h"
#include "kernels/spaces/dsp.h"
#include "proto/ops/albumentations_pixels.pb-c.h"

/* level * factor + offset in float32, clamped and cut to a whole level. */
int adjust_linearly(const struct adjuster *adjuster, struct canvas *canvas, double factor,
                    double offset, struct error *err);
