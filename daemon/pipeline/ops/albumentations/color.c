/* The operations that mix a pixel's channels.
 *
 * HueSaturationValue draws its three shifts in that order. ColorJitter draws the brightness,
 * contrast, saturation and hue, and then a permutation of the four. */
#include "daemon/pipeline/ops/albumentations/pixels.h"
#include "kernels/spaces/simple.h"

#define CHUNK 4096 /* greys that are summed while they are in the first cache */

/* Hues are whole, and what a shift leaves over is dropped. */
static int hue_steps(double shift)
{
    return ((int)floor(shift) % HUES + HUES) % HUES;
}

struct hue_saturation_value {
    struct spaces_dsp dsp;
    double hue_shift_limit[2], sat_shift_limit[2], val_shift_limit[2];
};

static int prepare_hsv(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct hue_saturation_value *step = op;
    const Albumentations__HueSaturationValue *given = message;
    *step = (struct hue_saturation_value){
        .hue_shift_limit = {-20, 20}, .sat_shift_limit = {-30, 30}, .val_shift_limit = {-20, 20}};
    spaces_dsp_init(&step->dsp, outlook->planning->cpu);
    if (OP_RANGE(step->hue_shift_limit, given, hue_shift_limit, -MAX_FACTOR, MAX_FACTOR, err) < 0 ||
        OP_RANGE(step->sat_shift_limit, given, sat_shift_limit, -MAX_FACTOR, MAX_FACTOR, err) < 0)
        return -1;
    return OP_RANGE(step->val_shift_limit, given, val_shift_limit, -MAX_FACTOR, MAX_FACTOR, err);
}

static int apply_hsv(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct hue_saturation_value *step = op;
    double hue = draw_within(draws, step->hue_shift_limit);
    double saturation = draw_within(draws, step->sat_shift_limit);
    double value = draw_within(draws, step->val_shift_limit);
    struct planes pixels;
    if (hue == 0 && saturation == 0 && value == 0)
        return 0;
    if (canvas_pixels(canvas, &pixels, err) < 0)
        return -1;
    struct hsv_shift shift = {hue_steps(hue), within((int)saturation, -255, 255),
                              within((int)value, -255, 255)};
    step->dsp.shift_hsv(pixels.data, planes_area(&pixels), shift);
    return 0;
}

OPERATION(albumentations__hue_saturation_value, .size = sizeof(struct hue_saturation_value),
          .random = true, .prepare = prepare_hsv, .apply = apply_hsv);

enum jitter_part {
    BRIGHTNESS,
    CONTRAST,
    SATURATION,
    HUE,
    PARTS
};

struct color_jitter {
    struct adjuster adjuster;
    struct spaces_dsp dsp;
    double brightness[2], contrast[2], saturation[2], hue[2];
};

static int prepare_jitter(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct color_jitter *jitter = op;
    const Albumentations__ColorJitter *given = message;
    *jitter = (struct color_jitter){.brightness = {0.8, 1.2},
                                    .contrast = {0.8, 1.2},
                                    .saturation = {0.8, 1.2},
                                    .hue = {-0.5, 0.5}};
    adjuster_init(&jitter->adjuster, outlook, false);
    spaces_dsp_init(&jitter->dsp, outlook->planning->cpu);
    if (OP_RANGE(jitter->brightness, given, brightness, 0, MAX_FACTOR, err) < 0 ||
        OP_RANGE(jitter->contrast, given, contrast, 0, MAX_FACTOR, err) < 0 ||
        OP_RANGE(jitter->saturation, given, saturation, 0, MAX_FACTOR, err) < 0)
        return -1;
    return OP_RANGE(jitter->hue, given, hue, -MAX_FACTOR, MAX_FACTOR, err);
}

static double mean_gray(const struct color_jitter *jitter, const struct planes *pixels)
{
    _Alignas(64) uint8_t grays[CHUNK];
    uint64_t sum = 0, area = planes_area(pixels);
    for (size_t start = 0; start < area; start += CHUNK) {
        size_t count = MIN(area - start, CHUNK);
        jitter->dsp.gray(PLANES_FROM(pixels->data, start), grays, count);
        sum += jitter->adjuster.dsp.sum(grays, count);
    }
    return (double)sum / (double)area;
}

static int jitter_part(const struct color_jitter *jitter, struct canvas *canvas,
                       enum jitter_part part, double amount, struct error *err)
{
    struct planes pixels;
    if (amount == (part == HUE ? 0 : 1) || (jitter->adjuster.gray && part >= SATURATION))
        return 0;
    if (canvas_pixels(canvas, &pixels, err) < 0)
        return -1;
    if (part == BRIGHTNESS)
        return adjust_linearly(&jitter->adjuster, canvas, amount, 0, err);
    if (part == CONTRAST) {
        double mean = mean_gray(jitter, &pixels);
        return adjust_linearly(&jitter->adjuster, canvas, amount,
                               amount == 0 ? floor(mean + 0.5) : mean * (1 - amount), err);
    }
    if (part == SATURATION)
        jitter->dsp.saturate(pixels.data, planes_area(&pixels), (float)amount, (float)(1 - amount));
    else
        jitter->dsp.shift_hsv(pixels.data, planes_area(&pixels),
                              (struct hsv_shift){.hue = hue_steps(HUES * amount)});
    return 0;
}

static int apply_jitter(const void *op, struct canvas *canvas, struct draws *draws,
                        struct error *err)
{
    const struct color_jitter *jitter = op;
    const double *ranges[PARTS] = {jitter->brightness, jitter->contrast, jitter->saturation,
                                   jitter->hue};
    double amounts[PARTS];
    int order[PARTS];
    for (int part = 0; part < PARTS; part++)
        amounts[part] = draw_within(draws, ranges[part]);
    draw_permutation(draws, order, PARTS);
    for (int i = 0; i < PARTS; i++)
        if (jitter_part(jitter, canvas, order[i], amounts[order[i]], err) < 0)
            return -1;
    return 0;
}

OPERATION(albumentations__color_jitter, .size = sizeof(struct color_jitter), .random = true,
          .prepare = prepare_jitter, .apply = apply_jitter);

struct to_gray {
    struct spaces_dsp dsp;
    struct lab_tables lab;
    Albumentations__ToGray__Method method;
    bool gray_already;
};

static int prepare_gray(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct to_gray *step = op;
    const Albumentations__ToGray *given = message;
    int channels = given->channels_case ? given->num_output_channels : 3;
    if (channels != 1 && channels != 3)
        return error_set(err, ERROR_ARGUMENT, "num_output_channels must be 1 or 3, not %d",
                         channels);
    spaces_dsp_init(&step->dsp, outlook->planning->cpu);
    step->method = given->method;
    if (step->method == ALBUMENTATIONS__TO_GRAY__METHOD__FROM_LAB)
        lab_tables_init(&step->lab);
    step->gray_already = outlook->gray;
    outlook->gray |= channels == 1;
    return 0;
}

static int apply_gray(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    (void)draws;
    const struct to_gray *step = op;
    struct planes pixels;
    if (step->gray_already)
        return 0;
    if (canvas_pixels(canvas, &pixels, err) < 0)
        return -1;
    size_t area = planes_area(&pixels);
    if (step->method == ALBUMENTATIONS__TO_GRAY__METHOD__WEIGHTED_AVERAGE)
        step->dsp.gray(pixels.data, pixels.data[0], area);
    else if (step->method == ALBUMENTATIONS__TO_GRAY__METHOD__FROM_LAB)
        step->dsp.to_lab(pixels.data, area, &step->lab);
    else if (step->method == ALBUMENTATIONS__TO_GRAY__METHOD__DESATURATION)
        gray_by_midrange(pixels.data, area);
    else if (step->method == ALBUMENTATIONS__TO_GRAY__METHOD__AVERAGE)
        gray_by_mean(pixels.data, area);
    else
        gray_by_greatest(pixels.data, area);
    repeat_first_plane(&pixels, 1);
    return 0;
}

OPERATION(albumentations__to_gray, .size = sizeof(struct to_gray), .prepare = prepare_gray,
          .apply = apply_gray);
