/* Pillow's ImageFilter.GaussianBlur on a canvas, for any step that draws its radius. */
#pragma once

#include "daemon/pipeline/ops/op.h"
#include "kernels/color/blur.h"

struct blurrer {
    struct blur_dsp dsp;
    bool gray;
};

void blurrer_init(struct blurrer *blurrer, const struct outlook *outlook);

/* `radius` is 0 to BOX_BLUR_LARGEST. */
int blur_as_pillow(const struct blurrer *blurrer, struct canvas *canvas, double radius,
                   struct error *err);
