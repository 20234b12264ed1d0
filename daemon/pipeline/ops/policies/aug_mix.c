/* AugMix: the image, mixed with several chains of changes to it. Draws the shares of the image and
 * of all chains, then each chain's share of that, and then the chains. A change draws which, its
 * bin and its sign. */
#include "daemon/pipeline/ops/policies/change.h"
#include "daemon/pipeline/ops/policies/mixture.h"
#include "proto/ops/policies.pb-c.h"

#define BINS 10
#define FEW_CHANGES 9 /* without all_ops */

static const enum change changes[] = {SHEAR_X,   SHEAR_Y,  TRANSLATE_X,   TRANSLATE_Y, ROTATE,
                                      POSTERIZE, SOLARIZE, AUTO_CONTRAST, EQUALIZE,    BRIGHTNESS,
                                      COLOR,     CONTRAST, SHARPNESS};

struct aug_mix {
    struct changer changer;
    struct mixture mixture;
    int severity, choices;
};

static int any_change(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct aug_mix *mix = op;
    enum change change = changes[draw_below(draws, mix->choices)];
    return change_apply(&mix->changer, change, (int)draw_below(draws, mix->severity), canvas, draws,
                        err);
}

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct aug_mix *mix = op;
    const Pb__AugMix *given = message;
    mix->changer = (struct changer){
        .strongest = {0.3, 30, 0.9, .shift_share = 1.0 / 3, .first_bits = 4},
        .bins = BINS,
        .v1 = given->v1,
    };
    adjuster_init(&mix->changer.adjuster, outlook, true);
    mix->mixture.change = any_change;
    mix->severity = given->bins_case ? given->severity : 3;
    mix->choices = !given->colors_case || given->all_ops ? COUNT_OF(changes) : FEW_CHANGES;
    if (op_within("severity", mix->severity, 1, BINS, err) < 0 ||
        mixture_init(&mix->mixture, given->chains_case ? given->mixture_width : 3,
                     given->chain_depth, given->concentration_case ? given->alpha : 1, outlook,
                     err) < 0)
        return -1;
    return warper_init(&mix->changer.warper, given->interpolation, given->fill, given->n_fill, true,
                       outlook, err);
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct mixture *mixture = &((const struct aug_mix *)op)->mixture;
    double halves[2], shares[MAX_CHAINS];
    draw_shares(draws, mixture->alphas, halves, 2);
    draw_shares(draws, mixture->alphas, shares, mixture->width);
    float weights[MAX_CHAINS];
    for (int i = 0; i < mixture->width; i++)
        weights[i] = (float)shares[i] * (float)halves[1];
    struct planes pixels;
    if (canvas_pixels(canvas, &pixels, err) < 0)
        return -1;
    return mixture_sum(mixture, op, (float)halves[0], weights, canvas, draws, &pixels, err);
}

OPERATION(pb__aug_mix, .size = sizeof(struct aug_mix), .random = true, .prepare = prepare,
          .apply = apply);
