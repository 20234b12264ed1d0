/* The changes that torchvision's automatic augmentations choose from, and their strengths. */
#pragma once

#include "daemon/pipeline/ops/color/adjust.h"
#include "daemon/pipeline/ops/warp/warper.h"

#define MAX_BINS 65536

/* RandAugment and TrivialAugmentWide choose from those before INVERT, in this order. */
enum change {
    IDENTITY,
    SHEAR_X,
    SHEAR_Y,
    TRANSLATE_X,
    TRANSLATE_Y,
    ROTATE,
    BRIGHTNESS,
    COLOR,
    CONTRAST,
    SHARPNESS,
    POSTERIZE,
    SOLARIZE,
    AUTO_CONTRAST,
    EQUALIZE,
    INVERT,
};

/* What the last bin stands for. */
struct strongest {
    double shear, degrees, factor;
    double shift_pixels, shift_share; /* a shift is their sum, with the share taken of the side */
    int first_bits, last_bits;        /* that Posterize keeps */
};

/* RandAugment's and AutoAugment's. */
#define USUAL_STRONGEST \
    ((struct strongest){0.3, 30, 0.9, .shift_share = 150.0 / 331, .first_bits = 8, .last_bits = 4})

struct changer {
    struct warper warper;
    struct adjuster adjuster;
    struct strongest strongest;
    int bins;
    bool v1;
};

/* From a message of policies.proto. */
#define CHANGER_READ(changer, given, its_strongest, its_bins, outlook, err)                      \
    ((changer)->strongest = (its_strongest), (changer)->bins = (its_bins),                       \
     (changer)->v1 = (given)->v1, adjuster_init(&(changer)->adjuster, outlook, (given)->tensor), \
     WARPER_READ(&(changer)->warper, given, NEAREST, outlook, err))

/* Always draws one chance of 0.5, which negates the strength if that has a sign. */
int change_apply(const struct changer *changer, enum change change, int bin, struct canvas *canvas,
                 struct draws *draws, struct error *err);
