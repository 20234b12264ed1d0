#include "daemon/pipeline/ops/timm/augment_op.h"

#define NAME(name) TIMM__AUGMENT_OP__NAME__##name
#define FULL 10 /* the magnitude that stands for a change's whole range */
#define MAX_MAGNITUDE 1000
#define MAX_LISTED_OPS 8192 /* in a plan */

static int read_warpers(struct augment_op *op, const Timm__AugmentOp *given,
                        const struct outlook *outlook, struct error *err)
{
    static const Pb__Interpolation either[] = {PB__INTERPOLATION__BILINEAR,
                                               PB__INTERPOLATION__BICUBIC};
    static const int32_t grey = 128;
    const Pb__Interpolation *filters = given->n_interpolation ? given->interpolation : either;
    size_t count = op->filters = given->n_interpolation ?: COUNT_OF(either);
    if (count > MAX_FILTERS)
        return error_set(err, ERROR_ARGUMENT, "it takes at most %d interpolations", MAX_FILTERS);
    for (size_t i = 0; i < count; i++)
        if (warper_init(&op->warpers[i], filters[i], given->n_img_mean ? given->img_mean : &grey,
                        given->n_img_mean ?: 1, false, outlook, err) < 0)
            return -1;
    return 0;
}

static int prepare(void *memory, const void *message, struct outlook *outlook, struct error *err)
{
    struct augment_op *op = memory;
    const Timm__AugmentOp *given = message;
    *op = (struct augment_op){
        .name = given->name,
        .p = given->probability_case ? given->prob : 0.5,
        .magnitude = given->strength_case ? given->magnitude : FULL,
        .deviation = given->magnitude_std,
        .most = given->magnitude_max != 0 ? given->magnitude_max : FULL,
        .uniform = given->magnitude_uniform,
        .shift_pixels = given->pixels_case ? given->translate_const : 250,
        .shift_share = given->share_case ? given->translate_pct : 0.45,
    };
    adjuster_init(&op->adjuster, outlook, false);
    blurrer_init(&op->blurrer, outlook);
    if (op_within("prob", op->p, 0, 1, err) < 0 ||
        op_within("magnitude", op->magnitude, 0, MAX_MAGNITUDE, err) < 0 ||
        op_within("magnitude_std", op->deviation, 0, MAX_MAGNITUDE, err) < 0 ||
        op_within("magnitude_max", op->most, 0, MAX_MAGNITUDE, err) < 0 ||
        op_within("translate_const", op->shift_pixels, 0, MAX_SIDE, err) < 0 ||
        op_within("translate_pct", op->shift_share, 0, 100, err) < 0)
        return -1;
    return read_warpers(op, given, outlook, err);
}

int augment_ops_prepare(struct augment_ops *ops, Timm__AugmentOp *const *given, size_t count,
                        struct outlook *outlook, struct error *err)
{
    if (op_within("the number of ops", count, 0, MAX_AUGMENT_OPS, err) < 0)
        return -1;
    if ((outlook->planning->listed_ops += count) > MAX_LISTED_OPS)
        return error_set(err, ERROR_ARGUMENT,
                         "the timm policies of a transform list at most %d ops in all",
                         MAX_LISTED_OPS);
    if (!(ops->of = calloc(count + 1, sizeof(*ops->of))))
        return error_no_memory(err);
    ops->count = count;
    for (size_t i = 0; i < count; i++)
        if (prepare(&ops->of[i], given[i], outlook, err) < 0)
            return -1;
    return 0;
}

static double draw_magnitude(const struct augment_op *op, struct draws *draws)
{
    double magnitude = op->uniform         ? draw_uniform(draws, 0, op->magnitude)
                       : op->deviation > 0 ? draw_normal(draws, op->magnitude, op->deviation)
                                           : op->magnitude;
    return fmax(0, fmin(magnitude, op->most));
}

static int warp(const struct augment_op *op, double level, struct canvas *canvas,
                struct draws *draws, struct error *err)
{
    const struct warper *warper = &op->warpers[draw_below(draws, op->filters)];
    struct projection back = {{1, 0, 0, 0, 1}};
    if (op->name == NAME(Rotate))
        return warper_rotate(warper, canvas, level * 30, NULL, false, err);
    if (op->name == NAME(ShearX) || op->name == NAME(ShearY))
        back.m[op->name == NAME(ShearX) ? 1 : 3] = level * 0.3;
    else if (op->name == NAME(TranslateXRel))
        back.m[2] = level * op->shift_share * canvas_size(canvas).width;
    else if (op->name == NAME(TranslateYRel))
        back.m[5] = level * op->shift_share * canvas_size(canvas).height;
    else
        back.m[op->name == NAME(TranslateX) ? 2 : 5] = level * op->shift_pixels;
    return warper_project(warper, canvas, back, err);
}

static int lift_shadows(const struct adjuster *adjuster, struct canvas *canvas, int by,
                        struct error *err)
{
    uint8_t table[256];
    for (int level = 0; level < 256; level++)
        table[level] = level < 128 ? level + by : level;
    return adjust_by_table(adjuster, canvas, table, err);
}

int augment_op_apply(const struct augment_op *op, struct canvas *canvas, struct draws *draws,
                     struct error *err)
{
    if (!draw_chance(draws, op->p))
        return 0;
    const struct adjuster *adjuster = &op->adjuster;
    double level = draw_magnitude(op, draws) / FULL, sign = draw_chance(draws, 0.5) ? -1 : 1;
    double plain = level * 1.8 + 0.1, increasing = fmax(0.1, 1 + sign * (level * 0.9));
    int bits = (int)(level * 4), threshold = MIN((int)(level * 256), 256);
    switch (op->name) {
    case NAME(AutoContrast):
        return adjust_autocontrast(adjuster, canvas, err);
    case NAME(Equalize):
        return adjust_equalize(adjuster, canvas, err);
    case NAME(Invert):
        return adjust_invert(adjuster, canvas, err);
    case NAME(Posterize):
        return adjust_posterize(adjuster, canvas, MIN(bits, 8), err);
    case NAME(PosterizeIncreasing):
        return adjust_posterize(adjuster, canvas, MAX(4 - bits, 0), err);
    case NAME(PosterizeOriginal):
        return adjust_posterize(adjuster, canvas, MIN(4 + bits, 8), err);
    case NAME(Solarize):
        return adjust_solarize(adjuster, canvas, threshold, err);
    case NAME(SolarizeIncreasing):
        return adjust_solarize(adjuster, canvas, 256 - threshold, err);
    case NAME(SolarizeAdd):
        return lift_shadows(adjuster, canvas, MIN((int)(level * 110), 128), err);
    case NAME(Color):
    case NAME(ColorIncreasing):
        return adjust_saturation(adjuster, canvas, op->name == NAME(Color) ? plain : increasing,
                                 err);
    case NAME(Contrast):
    case NAME(ContrastIncreasing):
        return adjust_contrast(adjuster, canvas, op->name == NAME(Contrast) ? plain : increasing,
                               err);
    case NAME(Brightness):
    case NAME(BrightnessIncreasing):
        return adjust_brightness(adjuster, canvas,
                                 op->name == NAME(Brightness) ? plain : increasing, err);
    case NAME(Sharpness):
    case NAME(SharpnessIncreasing):
        return adjust_sharpness(adjuster, canvas, op->name == NAME(Sharpness) ? plain : increasing,
                                err);
    case NAME(Desaturate):
        return adjust_saturation(adjuster, canvas, 1 - fmin(0.5 + 0.5 * level, 1), err);
    case NAME(GaussianBlur):
        return blur_as_pillow(&op->blurrer, canvas, fmin(0.1 + 1.9 * level, 2), err);
    case NAME(GaussianBlurRand):
        return blur_as_pillow(&op->blurrer, canvas, draw_uniform(draws, 0.1, 2 * fmin(level, 1)),
                              err);
    default:
        return warp(op, sign * level, canvas, draws, err);
    }
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    return augment_op_apply(op, canvas, draws, err);
}

OPERATION(timm__augment_op, .size = sizeof(struct augment_op), .random = true, .on_gpu = true,
          .prepare = prepare, .apply = apply);
