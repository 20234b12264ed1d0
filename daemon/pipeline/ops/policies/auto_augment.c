/* AutoAugment: one of the pairs of changes that Cubuk, Zoph, Mane, Vasudevan and Le (2019) found
 * for a dataset. Draws the pair, and for each change its chance and, if it is made, its sign. */
#include "daemon/pipeline/ops/policies/change.h"
#include "proto/ops/policies.pb-c.h"

#define SUB_POLICIES 25
#define BINS 10

struct move {
    enum change change;
    double p;
    int bin;
};

static const struct move imagenet[SUB_POLICIES][2] = {
    {{POSTERIZE, 0.4, 8}, {ROTATE, 0.6, 9}},  {{SOLARIZE, 0.6, 5}, {AUTO_CONTRAST, 0.6, 0}},
    {{EQUALIZE, 0.8, 0}, {EQUALIZE, 0.6, 0}}, {{POSTERIZE, 0.6, 7}, {POSTERIZE, 0.6, 6}},
    {{EQUALIZE, 0.4, 0}, {SOLARIZE, 0.2, 4}}, {{EQUALIZE, 0.4, 0}, {ROTATE, 0.8, 8}},
    {{SOLARIZE, 0.6, 3}, {EQUALIZE, 0.6, 0}}, {{POSTERIZE, 0.8, 5}, {EQUALIZE, 1, 0}},
    {{ROTATE, 0.2, 3}, {SOLARIZE, 0.6, 8}},   {{EQUALIZE, 0.6, 0}, {POSTERIZE, 0.4, 6}},
    {{ROTATE, 0.8, 8}, {COLOR, 0.4, 0}},      {{ROTATE, 0.4, 9}, {EQUALIZE, 0.6, 0}},
    {{EQUALIZE, 0, 0}, {EQUALIZE, 0.8, 0}},   {{INVERT, 0.6, 0}, {EQUALIZE, 1, 0}},
    {{COLOR, 0.6, 4}, {CONTRAST, 1, 8}},      {{ROTATE, 0.8, 8}, {COLOR, 1, 2}},
    {{COLOR, 0.8, 8}, {SOLARIZE, 0.8, 7}},    {{SHARPNESS, 0.4, 7}, {INVERT, 0.6, 0}},
    {{SHEAR_X, 0.6, 5}, {EQUALIZE, 1, 0}},    {{COLOR, 0.4, 0}, {EQUALIZE, 0.6, 0}},
    {{EQUALIZE, 0.4, 0}, {SOLARIZE, 0.2, 4}}, {{SOLARIZE, 0.6, 5}, {AUTO_CONTRAST, 0.6, 0}},
    {{INVERT, 0.6, 0}, {EQUALIZE, 1, 0}},     {{COLOR, 0.6, 4}, {CONTRAST, 1, 8}},
    {{EQUALIZE, 0.8, 0}, {EQUALIZE, 0.6, 0}},
};

static const struct move cifar10[SUB_POLICIES][2] = {
    {{INVERT, 0.1, 0}, {CONTRAST, 0.2, 6}},
    {{ROTATE, 0.7, 2}, {TRANSLATE_X, 0.3, 9}},
    {{SHARPNESS, 0.8, 1}, {SHARPNESS, 0.9, 3}},
    {{SHEAR_Y, 0.5, 8}, {TRANSLATE_Y, 0.7, 9}},
    {{AUTO_CONTRAST, 0.5, 0}, {EQUALIZE, 0.9, 0}},
    {{SHEAR_Y, 0.2, 7}, {POSTERIZE, 0.3, 7}},
    {{COLOR, 0.4, 3}, {BRIGHTNESS, 0.6, 7}},
    {{SHARPNESS, 0.3, 9}, {BRIGHTNESS, 0.7, 9}},
    {{EQUALIZE, 0.6, 0}, {EQUALIZE, 0.5, 0}},
    {{CONTRAST, 0.6, 7}, {SHARPNESS, 0.6, 5}},
    {{COLOR, 0.7, 7}, {TRANSLATE_X, 0.5, 8}},
    {{EQUALIZE, 0.3, 0}, {AUTO_CONTRAST, 0.4, 0}},
    {{TRANSLATE_Y, 0.4, 3}, {SHARPNESS, 0.2, 6}},
    {{BRIGHTNESS, 0.9, 6}, {COLOR, 0.2, 8}},
    {{SOLARIZE, 0.5, 2}, {INVERT, 0, 0}},
    {{EQUALIZE, 0.2, 0}, {AUTO_CONTRAST, 0.6, 0}},
    {{EQUALIZE, 0.2, 0}, {EQUALIZE, 0.6, 0}},
    {{COLOR, 0.9, 9}, {EQUALIZE, 0.6, 0}},
    {{AUTO_CONTRAST, 0.8, 0}, {SOLARIZE, 0.2, 8}},
    {{BRIGHTNESS, 0.1, 3}, {COLOR, 0.7, 0}},
    {{SOLARIZE, 0.4, 5}, {AUTO_CONTRAST, 0.9, 0}},
    {{TRANSLATE_Y, 0.9, 9}, {TRANSLATE_Y, 0.7, 9}},
    {{AUTO_CONTRAST, 0.9, 0}, {SOLARIZE, 0.8, 3}},
    {{EQUALIZE, 0.8, 0}, {INVERT, 0.1, 0}},
    {{TRANSLATE_Y, 0.7, 9}, {AUTO_CONTRAST, 0.9, 0}},
};

static const struct move svhn[SUB_POLICIES][2] = {
    {{SHEAR_X, 0.9, 4}, {INVERT, 0.2, 0}},       {{SHEAR_Y, 0.9, 8}, {INVERT, 0.7, 0}},
    {{EQUALIZE, 0.6, 0}, {SOLARIZE, 0.6, 6}},    {{INVERT, 0.9, 0}, {EQUALIZE, 0.6, 0}},
    {{EQUALIZE, 0.6, 0}, {ROTATE, 0.9, 3}},      {{SHEAR_X, 0.9, 4}, {AUTO_CONTRAST, 0.8, 0}},
    {{SHEAR_Y, 0.9, 8}, {INVERT, 0.4, 0}},       {{SHEAR_Y, 0.9, 5}, {SOLARIZE, 0.2, 6}},
    {{INVERT, 0.9, 0}, {AUTO_CONTRAST, 0.8, 0}}, {{EQUALIZE, 0.6, 0}, {ROTATE, 0.9, 3}},
    {{SHEAR_X, 0.9, 4}, {SOLARIZE, 0.3, 3}},     {{SHEAR_Y, 0.8, 8}, {INVERT, 0.7, 0}},
    {{EQUALIZE, 0.9, 0}, {TRANSLATE_Y, 0.6, 6}}, {{INVERT, 0.9, 0}, {EQUALIZE, 0.6, 0}},
    {{CONTRAST, 0.3, 3}, {ROTATE, 0.8, 4}},      {{INVERT, 0.8, 0}, {TRANSLATE_Y, 0, 2}},
    {{SHEAR_Y, 0.7, 6}, {SOLARIZE, 0.4, 8}},     {{INVERT, 0.6, 0}, {ROTATE, 0.8, 4}},
    {{SHEAR_Y, 0.3, 7}, {TRANSLATE_X, 0.9, 3}},  {{SHEAR_X, 0.1, 6}, {INVERT, 0.6, 0}},
    {{SOLARIZE, 0.7, 2}, {TRANSLATE_Y, 0.6, 7}}, {{SHEAR_Y, 0.8, 4}, {INVERT, 0.8, 0}},
    {{SHEAR_X, 0.7, 9}, {TRANSLATE_Y, 0.8, 3}},  {{SHEAR_Y, 0.8, 5}, {AUTO_CONTRAST, 0.7, 0}},
    {{SHEAR_X, 0.7, 2}, {INVERT, 0.1, 0}},
};

struct auto_augment {
    struct changer changer;
    const struct move (*policy)[2];
};

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct auto_augment *augment = op;
    const Pb__AutoAugment *given = message;
    augment->policy = given->policy == PB__AUTO_AUGMENT__POLICY__SVHN      ? svhn
                      : given->policy == PB__AUTO_AUGMENT__POLICY__CIFAR10 ? cifar10
                                                                           : imagenet;
    return CHANGER_READ(&augment->changer, given, USUAL_STRONGEST, BINS, outlook, err);
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct auto_augment *augment = op;
    const struct move *pair = augment->policy[draw_below(draws, SUB_POLICIES)];
    for (const struct move *move = pair; move < pair + 2; move++)
        if (draw_chance(draws, move->p) &&
            change_apply(&augment->changer, move->change, move->bin, canvas, draws, err) < 0)
            return -1;
    return 0;
}

OPERATION(pb__auto_augment, .size = sizeof(struct auto_augment), .random = true, .on_gpu = true,
          .prepare = prepare, .apply = apply);
