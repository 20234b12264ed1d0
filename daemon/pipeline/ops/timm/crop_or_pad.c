/* timm's CenterCropOrPad, RandomCropOrPad and RandomPad: each side is cut or padded to its size.
 * RandomCropOrPad draws how much of that is at the top and then at the left, and RandomPad the
 * other way round. */
#include <math.h>

#include "daemon/pipeline/ops/border.h"
#include "proto/ops/timm_geometry.pb-c.h"

struct fit {
    struct size size;
    struct border border;
    bool random, crops;
};

static int prepare_fit(struct fit *fit, const int32_t *size, size_t count, struct outlook *outlook,
                       struct error *err)
{
    if (op_size(size, count, &fit->size, err) < 0)
        return -1;
    outlook_resize(outlook, fit->crops ? fit->size : (struct size){0});
    return 0;
}

static int prepare_center(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct fit *fit = op;
    const Timm__CenterCropOrPad *given = message;
    *fit = (struct fit){.border.mode = border_mode(given->padding_mode), .crops = true};
    if (op_fill(fit->border.fill, given->fill, given->n_fill, outlook, err) < 0)
        return -1;
    return prepare_fit(fit, given->size, given->n_size, outlook, err);
}

static int prepare_random(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct fit *fit = op;
    const Timm__RandomCropOrPad *given = message;
    *fit = (struct fit){
        .border.mode = border_mode(given->padding_mode), .random = true, .crops = true};
    if (op_fill(fit->border.fill, given->fill, given->n_fill, outlook, err) < 0)
        return -1;
    return prepare_fit(fit, given->size, given->n_size, outlook, err);
}

static int prepare_pad(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct fit *fit = op;
    const Timm__RandomPad *given = message;
    fit->random = true;
    if (op_fill(fit->border.fill, given->fill, given->n_fill, outlook, err) < 0)
        return -1;
    return prepare_fit(fit, given->input_size, given->n_input_size, outlook, err);
}

/* Shares out what a side lacks, which is negative if it is too long. */
static void share_out(const struct fit *fit, int lack, struct draws *draws, int *before, int *after)
{
    lack = fit->crops ? lack : MAX(lack, 0);
    if (fit->random)
        *before = (int)draw_between(draws, 0, abs(lack)) * (lack < 0 ? -1 : 1);
    else
        *before = lack < 0 ? (int)rint(lack / 2.0) : lack / 2;
    *after = lack - *before;
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct fit *fit = op;
    struct border border = fit->border;
    struct size in = canvas_size(canvas);
    if (fit->crops)
        share_out(fit, fit->size.height - in.height, draws, &border.top, &border.bottom);
    share_out(fit, fit->size.width - in.width, draws, &border.left, &border.right);
    if (!fit->crops)
        share_out(fit, fit->size.height - in.height, draws, &border.top, &border.bottom);
    return border_apply(border, canvas, err);
}

OPERATION(timm__center_crop_or_pad, .size = sizeof(struct fit), .on_gpu = true,
          .prepare = prepare_center, .apply = apply);
OPERATION(timm__random_crop_or_pad, .size = sizeof(struct fit), .random = true, .on_gpu = true,
          .prepare = prepare_random, .apply = apply);
OPERATION(timm__random_pad, .size = sizeof(struct fit), .random = true, .on_gpu = true,
          .prepare = prepare_pad, .apply = apply);
