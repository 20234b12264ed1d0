/* RandAugment: several changes of one strength. For each, draws which and its sign.
 * TrivialAugmentWide: one change of any strength. Draws which, its bin and its sign. */
#include "daemon/pipeline/ops/policies/change.h"
#include "proto/ops/policies.pb-c.h"

#define MAX_CHANGES 64

struct rand_augment {
    struct changer changer;
    int count, bin;
};

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct rand_augment *augment = op;
    const Pb__RandAugment *given = message;
    int bins = given->bins_case ? given->num_magnitude_bins : 31;
    augment->count = given->count_case ? given->num_ops : 2;
    augment->bin = given->bin_case ? given->magnitude : 9;
    if (op_within("num_ops", augment->count, 0, MAX_CHANGES, err) < 0 ||
        op_within("num_magnitude_bins", bins, 2, MAX_BINS, err) < 0 ||
        op_within("magnitude", augment->bin, 0, bins - 1, err) < 0)
        return -1;
    return CHANGER_READ(&augment->changer, given, USUAL_STRONGEST, bins, outlook, err);
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct rand_augment *augment = op;
    for (int i = 0; i < augment->count; i++)
        if (change_apply(&augment->changer, (enum change)draw_below(draws, INVERT), augment->bin,
                         canvas, draws, err) < 0)
            return -1;
    return 0;
}

OPERATION(pb__rand_augment, .size = sizeof(struct rand_augment), .random = true, .on_gpu = true,
          .prepare = prepare, .apply = apply);

static int prepare_trivial(void *op, const void *message, struct outlook *outlook,
                           struct error *err)
{
    const struct strongest wide = {0.99,          135, 0.99, .shift_pixels = 32, .first_bits = 8,
                                   .last_bits = 2};
    struct changer *changer = op;
    const Pb__TrivialAugmentWide *given = message;
    int bins = given->bins_case ? given->num_magnitude_bins : 31;
    if (op_within("num_magnitude_bins", bins, 2, MAX_BINS, err) < 0)
        return -1;
    return CHANGER_READ(changer, given, wide, bins, outlook, err);
}

static int apply_trivial(const void *op, struct canvas *canvas, struct draws *draws,
                         struct error *err)
{
    const struct changer *changer = op;
    enum change change = (enum change)draw_below(draws, INVERT);
    return change_apply(changer, change, (int)draw_below(draws, changer->bins), canvas, draws, err);
}

OPERATION(pb__trivial_augment_wide, .size = sizeof(struct changer), .random = true, .on_gpu = true,
          .prepare = prepare_trivial, .apply = apply_trivial);
