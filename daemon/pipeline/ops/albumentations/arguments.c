#include "daemon/pipeline/ops/albumentations/arguments.h"

int read_outside(struct border *border, const Albumentations__Outside *given,
                 const struct outlook *outlook, struct error *err)
{
    static const enum pad_mode modes[] = {
        [ALBUMENTATIONS__BORDER_MODE__BORDER_CONSTANT] = PAD_CONSTANT,
        [ALBUMENTATIONS__BORDER_MODE__BORDER_REPLICATE] = PAD_EDGE,
        [ALBUMENTATIONS__BORDER_MODE__BORDER_REFLECT] = PAD_SYMMETRIC,
        [ALBUMENTATIONS__BORDER_MODE__BORDER_WRAP] = PAD_WRAP,
        [ALBUMENTATIONS__BORDER_MODE__BORDER_REFLECT_101] = PAD_REFLECT,
    };
    if (!given)
        return 0;
    *border = (struct border){.mode = modes[given->border_mode],
                              .fills_masks = given->mask_case,
                              .mask_fill = given->fill_mask};
    return op_fill(border->fill, given->fill, given->n_fill, outlook, err);
}
