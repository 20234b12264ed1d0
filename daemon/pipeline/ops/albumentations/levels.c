/* The operations that treat each level alone.
 *
 * RandomBrightnessContrast draws the contrast and then the brightness. RGBShift draws a shift for
 * each of three channels, Posterize a number of bits for each of its ranges, and ChannelShuffle a
 * permutation. RandomGamma and Solarize draw their one number. */
#include "daemon/pipeline/ops/albumentations/pixels.h"
#include "kernels/portable_math.h"

struct brightness_contrast {
    struct adjuster adjuster;
    double brightness_limit[2], contrast_limit[2];
    bool by_max, safe;
};

static int prepare_brightness(void *op, const void *message, struct outlook *outlook,
                              struct error *err)
{
    struct brightness_contrast *step = op;
    const Albumentations__RandomBrightnessContrast *given = message;
    *step = (struct brightness_contrast){.brightness_limit = {-0.2, 0.2},
                                         .contrast_limit = {-0.2, 0.2},
                                         .by_max = !given->brightness_unit_case ||
                                                   given->brightness_by_max,
                                         .safe = given->ensure_safe_range};
    adjuster_init(&step->adjuster, outlook, false);
    if (OP_RANGE(step->brightness_limit, given, brightness_limit, -MAX_FACTOR, MAX_FACTOR, err) < 0)
        return -1;
    return OP_RANGE(step->contrast_limit, given, contrast_limit, -MAX_FACTOR, MAX_FACTOR, err);
}

static int apply_brightness(const void *op, struct canvas *canvas, struct draws *draws,
                            struct error *err)
{
    const struct brightness_contrast *step = op;
    struct planes pixels;
    if (canvas_pixels(canvas, &pixels, err) < 0)
        return -1;
    size_t count = 3 * planes_area(&pixels);
    double factor = 1 + draw_within(draws, step->contrast_limit);
    double unit =
        step->by_max ? 255 : (double)step->adjuster.dsp.sum(pixels.data[0], count) / (double)count;
    double offset = draw_within(draws, step->brightness_limit) * unit;
    if (step->safe) {
        offset = fmin(factor > 0 ? fmax(offset, 0) : offset, 255);
        factor = factor > 0 ? fmin(factor, (255 - offset) / 255) : fmax(factor, -offset / 255);
    }
    return adjust_linearly(&step->adjuster, canvas, factor, offset, err);
}

OPERATION(albumentations__random_brightness_contrast, .size = sizeof(struct brightness_contrast),
          .random = true, .prepare = prepare_brightness, .apply = apply_brightness);

struct rgb_shift {
    struct adjuster adjuster;
    double shares[3][2]; /* of 255 */
};

static int read_shift(double shares[2], const char *name, const double *values, size_t count,
                      struct error *err)
{
    double range[2] = {-20, 20};
    if (op_range(range, name, values, count, -255, 255, err) < 0)
        return -1;
    for (int i = 0; i < 2; i++)
        shares[i] = range[0] < -1 || range[1] > 1 ? range[i] / 255 : range[i];
    return 0;
}

static int prepare_shift(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct rgb_shift *shift = op;
    const Albumentations__RGBShift *given = message;
    adjuster_init(&shift->adjuster, outlook, false);
    if (read_shift(shift->shares[0], "r_shift_limit", given->r_shift_limit, given->n_r_shift_limit,
                   err) < 0 ||
        read_shift(shift->shares[1], "g_shift_limit", given->g_shift_limit, given->n_g_shift_limit,
                   err) < 0)
        return -1;
    return read_shift(shift->shares[2], "b_shift_limit", given->b_shift_limit,
                      given->n_b_shift_limit, err);
}

static int apply_shift(const void *op, struct canvas *canvas, struct draws *draws,
                       struct error *err)
{
    const struct rgb_shift *shift = op;
    uint8_t tables[3 * 256];
    for (int c = 0; c < 3; c++) {
        int change = (int)(draw_within(draws, shift->shares[c]) * 255);
        for (int level = 0; level < 256; level++)
            tables[256 * c + level] = color_clamp(level + change);
    }
    return adjust_by_tables(&shift->adjuster, canvas, tables, err);
}

OPERATION(albumentations__rgbshift, .size = sizeof(struct rgb_shift), .random = true,
          .prepare = prepare_shift, .apply = apply_shift);

struct random_gamma {
    struct adjuster adjuster;
    double gamma_limit[2], logs[256];
};

static int prepare_gamma(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct random_gamma *step = op;
    const Albumentations__RandomGamma *given = message;
    *step = (struct random_gamma){.gamma_limit = {80, 120}};
    adjuster_init(&step->adjuster, outlook, false);
    for (int level = 1; level < 256; level++)
        step->logs[level] = portable_log(level * (1.0 / 255));
    return OP_RANGE(step->gamma_limit, given, gamma_limit, 1, MAX_FACTOR, err);
}

static int apply_gamma(const void *op, struct canvas *canvas, struct draws *draws,
                       struct error *err)
{
    const struct random_gamma *step = op;
    double gamma = draw_within(draws, step->gamma_limit) / 100;
    uint8_t table[256] = {[255] = 255};
    for (int level = 1; level < 255; level++) {
        /* With a gamma of 1 every result is all but whole, so the last bit counts. */
        double power =
            gamma == 1 ? level * (1.0 / 255) : portable_exp(fmax(gamma * step->logs[level], -700));
        table[level] = (uint8_t)(power * 255);
    }
    return adjust_by_table(&step->adjuster, canvas, table, err);
}

OPERATION(albumentations__random_gamma, .size = sizeof(struct random_gamma), .random = true,
          .prepare = prepare_gamma, .apply = apply_gamma);

struct solarize {
    struct adjuster adjuster;
    double threshold_range[2];
};

static int prepare_solarize(void *op, const void *message, struct outlook *outlook,
                            struct error *err)
{
    struct solarize *step = op;
    const Albumentations__Solarize *given = message;
    *step = (struct solarize){.threshold_range = {0.5, 0.5}};
    adjuster_init(&step->adjuster, outlook, false);
    return OP_RANGE(step->threshold_range, given, threshold_range, 0, 1, err);
}

static int apply_solarize(const void *op, struct canvas *canvas, struct draws *draws,
                          struct error *err)
{
    const struct solarize *step = op;
    return adjust_solarize(&step->adjuster, canvas, draw_within(draws, step->threshold_range) * 255,
                           err);
}

OPERATION(albumentations__solarize, .size = sizeof(struct solarize), .random = true,
          .prepare = prepare_solarize, .apply = apply_solarize);

struct posterize {
    struct adjuster adjuster;
    int bits[3][2], ranges;
};

static int prepare_posterize(void *op, const void *message, struct outlook *outlook,
                             struct error *err)
{
    struct posterize *step = op;
    const Albumentations__Posterize *given = message;
    *step = (struct posterize){.bits = {{4, 4}}, .ranges = given->n_num_bits == 6 ? 3 : 1};
    adjuster_init(&step->adjuster, outlook, false);
    size_t each = given->n_num_bits / step->ranges;
    for (int c = 0; each && c < step->ranges; c++)
        if (op_whole_range(step->bits[c], "num_bits", given->num_bits + c * each, each, 0, 8, err) <
            0)
            return -1;
    return op_channel_count("num_bits", step->ranges, outlook, err);
}

static int apply_posterize(const void *op, struct canvas *canvas, struct draws *draws,
                           struct error *err)
{
    const struct posterize *step = op;
    struct planes pixels;
    if (canvas_pixels(canvas, &pixels, err) < 0)
        return -1;
    for (int c = 0; c < step->ranges; c++) {
        int bits = (int)draw_between(draws, step->bits[c][0], step->bits[c][1]);
        step->adjuster.dsp.fold(pixels.data[c], 3 / step->ranges * planes_area(&pixels), 256,
                                (uint8_t)(0xff00 >> bits));
    }
    return 0;
}

OPERATION(albumentations__posterize, .size = sizeof(struct posterize), .random = true,
          .prepare = prepare_posterize, .apply = apply_posterize);

static int prepare_adjuster(void *op, const void *message, struct outlook *outlook,
                            struct error *err)
{
    (void)message;
    (void)err;
    adjuster_init(op, outlook, false);
    return 0;
}

static int apply_invert(const void *op, struct canvas *canvas, struct draws *draws,
                        struct error *err)
{
    (void)draws;
    return adjust_invert(op, canvas, err);
}

OPERATION(albumentations__invert_img, .size = sizeof(struct adjuster), .prepare = prepare_adjuster,
          .apply = apply_invert);

static int apply_shuffle(const void *op, struct canvas *canvas, struct draws *draws,
                         struct error *err)
{
    int order[3];
    draw_permutation(draws, order, 3);
    return adjust_channels(op, canvas, order, err);
}

OPERATION(albumentations__channel_shuffle, .size = sizeof(struct adjuster), .random = true,
          .prepare = prepare_adjuster, .apply = apply_shuffle);
