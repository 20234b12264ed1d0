/* torchvision's photometric functions on a canvas, for any step that draws their arguments. They
 * move no pixel, and take any finite argument. */
#pragma once

#include "daemon/pipeline/ops/op.h"
#include "kernels/color/dsp.h"

#define MAX_FACTOR 1e6 /* what a step should accept of a brightness, contrast and so on */

struct adjuster {
    struct color_dsp dsp;
    bool gray;   /* the images have one channel */
    bool tensor; /* they are rounded as torchvision.transforms.v2 does uint8 tensors, not as Pillow
                  */
};

void adjuster_init(struct adjuster *adjuster, const struct outlook *outlook, bool tensor);

/* A factor of 1 changes nothing, and 0 gives black, the mean grey, grey, and a smoothed image. */
int adjust_brightness(const struct adjuster *adjuster, struct canvas *canvas, double factor,
                      struct error *err);
int adjust_contrast(const struct adjuster *adjuster, struct canvas *canvas, double factor,
                    struct error *err);
int adjust_saturation(const struct adjuster *adjuster, struct canvas *canvas, double factor,
                      struct error *err);
int adjust_sharpness(const struct adjuster *adjuster, struct canvas *canvas, double factor,
                     struct error *err);

/* `turn` is -0.5 to 0.5. */
int adjust_hue(const struct adjuster *adjuster, struct canvas *canvas, double turn,
               struct error *err);

/* Makes the three planes equal. */
int adjust_grayscale(const struct adjuster *adjuster, struct canvas *canvas, struct error *err);

int adjust_invert(const struct adjuster *adjuster, struct canvas *canvas, struct error *err);
/* Keeps the top 0 to 8 bits. */
int adjust_posterize(const struct adjuster *adjuster, struct canvas *canvas, int bits,
                     struct error *err);
/* Inverts the levels that are not below the threshold. */
int adjust_solarize(const struct adjuster *adjuster, struct canvas *canvas, double threshold,
                    struct error *err);
int adjust_autocontrast(const struct adjuster *adjuster, struct canvas *canvas, struct error *err);
int adjust_equalize(const struct adjuster *adjuster, struct canvas *canvas, struct error *err);

/* Channel c takes what channel order[c] had. */
int adjust_channels(const struct adjuster *adjuster, struct canvas *canvas, const int order[3],
                    struct error *err);

/* Maps every channel through one table. */
int adjust_by_table(const struct adjuster *adjuster, struct canvas *canvas,
                    const uint8_t table[256], struct error *err);
/* Maps channel c through the 256 entries at tables + 256 * c. Grey images take the first table. */
int adjust_by_tables(const struct adjuster *adjuster, struct canvas *canvas, const uint8_t *tables,
                     struct error *err);
