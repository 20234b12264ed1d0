/* What torchvision's and timm's AugMix share: chains of changes to one image, added up. */
#pragma once

#include "daemon/pipeline/ops/op.h"
#include "kernels/warp/sums.h"

#define MAX_CHAINS 64

struct mixture {
    struct sums_dsp dsp;
    int width, depth;
    double alphas[MAX_CHAINS];
    /* Makes one change, which it draws. */
    int (*change)(const void *op, struct canvas *canvas, struct draws *draws, struct error *err);
};

int mixture_init(struct mixture *mixture, int width, int depth, double alpha,
                 const struct outlook *outlook, struct error *err);

/* Runs one chain on a fork of `canvas`, and gives its packed pixels, which last until the arena is
 * rewound. Draws its length from 1 to 3 unless that is fixed, and then each change. */
int mixture_chain(const struct mixture *mixture, const void *op, struct canvas *canvas,
                  struct draws *draws, struct planes *pixels, struct error *err);

/* Adds up, in float32, `own` times the image and each chain times its weight. The sums are
 * truncated into `out`, which is packed and may be the canvas's own pixels. */
int mixture_sum(const struct mixture *mixture, const void *op, float own, const float *weights,
                struct canvas *canvas, struct draws *draws, const struct planes *out,
                struct error *err);
