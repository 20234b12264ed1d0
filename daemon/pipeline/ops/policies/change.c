#include "daemon/pipeline/ops/policies/change.h"

/* An element of torch.linspace(), which counts from the nearer end in float32. */
static double spaced(double first, double last, int bin, int bins)
{
    float step = ((float)last - (float)first) / (float)(bins - 1);
    return bin < bins / 2 ? fmaf(step, (float)bin, (float)first)
                          : fmaf(-step, (float)(bins - 1 - bin), (float)last);
}

static int posterize_bits(const struct changer *changer, int bin)
{
    int first = changer->strongest.first_bits, span = first - changer->strongest.last_bits;
    return first - (int)rintf((float)bin / (float)((changer->bins - 1.0) / span));
}

static int warp(const struct changer *changer, enum change change, int bin, double sign,
                struct canvas *canvas, struct error *err)
{
    const struct strongest *strongest = &changer->strongest;
    if (change == ROTATE)
        return warper_rotate(&changer->warper, canvas,
                             sign * spaced(0, strongest->degrees, bin, changer->bins), NULL, false,
                             err);
    struct projection back = {{1, 0, 0, 0, 1}};
    if (change == SHEAR_X || change == SHEAR_Y) {
        back.m[change == SHEAR_X ? 1 : 3] = sign * spaced(0, strongest->shear, bin, changer->bins);
    } else {
        int side = change == TRANSLATE_X ? canvas_size(canvas).width : canvas_size(canvas).height;
        double most = strongest->shift_pixels + strongest->shift_share * side;
        back.m[change == TRANSLATE_X ? 2 : 5] = -sign * trunc(spaced(0, most, bin, changer->bins));
    }
    return warper_project(&changer->warper, canvas, back, err);
}

int change_apply(const struct changer *changer, enum change change, int bin, struct canvas *canvas,
                 struct draws *draws, struct error *err)
{
    const struct adjuster *adjuster = &changer->adjuster;
    double sign = draw_chance(draws, 0.5) ? -1 : 1;
    double factor = 1 + sign * spaced(0, changer->strongest.factor, bin, changer->bins);
    switch (change) {
    case IDENTITY:
        return 0;
    case BRIGHTNESS:
        return adjust_brightness(adjuster, canvas, factor, err);
    case COLOR:
        return adjust_saturation(adjuster, canvas, factor, err);
    case CONTRAST:
        return adjust_contrast(adjuster, canvas, factor, err);
    case SHARPNESS:
        return adjust_sharpness(adjuster, canvas, factor, err);
    case POSTERIZE:
        return adjust_posterize(adjuster, canvas, posterize_bits(changer, bin), err);
    case SOLARIZE:
        return adjust_solarize(adjuster, canvas,
                               changer->v1 ? spaced(255, 0, bin, changer->bins)
                                           : 255 * spaced(1, 0, bin, changer->bins),
                               err);
    case AUTO_CONTRAST:
        return adjust_autocontrast(adjuster, canvas, err);
    case EQUALIZE:
        return adjust_equalize(adjuster, canvas, err);
    case INVERT:
        return adjust_invert(adjuster, canvas, err);
    default:
        return warp(changer, change, bin, sign, canvas, err);
    }
}
