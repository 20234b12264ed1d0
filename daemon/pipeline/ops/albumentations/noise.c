/* GaussNoise draws the deviation, the mean and the key of a normal field, which it takes plane by
 * plane. ISONoise draws the colour shift, the intensity, the key of a normal field for the hues and
 * that of a uniform one for the lightness. */
#include "kernels/noise/noise.h"

#include "daemon/pipeline/ops/albumentations/pixels.h"
#include "kernels/portable_math.h"
#include "kernels/spaces/simple.h"

#define CHUNK 2048 /* elements of a field, which stay in the first cache */
#define MAX_INTENSITY 60

struct noise_kernels {
    struct noise_dsp fields;
    struct spaces_dsp pixels;
};

static void kernels_init(struct noise_kernels *dsp, const struct outlook *outlook)
{
    noise_dsp_init(&dsp->fields, outlook->planning->cpu);
    spaces_dsp_init(&dsp->pixels, outlook->planning->cpu);
}

struct gauss_noise {
    struct noise_kernels dsp;
    double std_range[2], mean_range[2], scale;
    int planes; /* of noise: with one, all channels get the same */
};

/* One sample's noise. */
struct grain {
    const struct gauss_noise *step;
    struct planes pixels;
    float deviation, mean;
    uint64_t key;
};

static int prepare_gauss(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct gauss_noise *step = op;
    const Albumentations__GaussNoise *given = message;
    bool shared = outlook->gray || (given->channels_case && !given->per_channel);
    *step = (struct gauss_noise){.std_range = {0.2, 0.44},
                                 .scale = given->scale_case ? given->noise_scale_factor : 1,
                                 .planes = shared ? 1 : 3};
    kernels_init(&step->dsp, outlook);
    if (OP_RANGE(step->std_range, given, std_range, 0, 1, err) < 0 ||
        OP_RANGE(step->mean_range, given, mean_range, -1, 1, err) < 0)
        return -1;
    return op_within("noise_scale_factor", step->scale, 0, 1, err);
}

static void add_run(const struct grain *grain, int plane, size_t start, size_t count,
                    const float *noise)
{
    for (int c = plane; c < 3; c += grain->step->planes)
        grain->step->dsp.pixels.add_noise(grain->pixels.data[c] + start, count, noise, grain->mean,
                                          grain->deviation);
}

static void add_fine(const struct grain *grain)
{
    _Alignas(64) float noise[CHUNK];
    size_t area = planes_area(&grain->pixels);
    for (int plane = 0; plane < grain->step->planes; plane++) {
        for (size_t start = 0; start < area; start += CHUNK) {
            size_t count = MIN(area - start, CHUNK);
            grain->step->dsp.fields.normal(grain->key, plane * area + start, count, noise);
            add_run(grain, plane, start, count, noise);
        }
    }
}

/* The field is of smaller planes, which are enlarged. */
static int add_coarse(const struct grain *grain, struct arena *arena, struct error *err)
{
    const struct gauss_noise *step = grain->step;
    int width = grain->pixels.width, height = grain->pixels.height;
    struct size small = {MAX((int)(width * step->scale), 1), MAX((int)(height * step->scale), 1)};
    size_t area = (size_t)small.width * small.height;
    struct arena_mark mark = arena->top;
    struct between *columns = arena_alloc(arena, width * sizeof(*columns), err);
    float *field =
        columns ? arena_alloc(arena, (area + small.width + width) * sizeof(float), err) : NULL;
    if (!field)
        return -1;
    float *line = field + area, *noise = line + small.width;
    for (int x = 0; x < width; x++)
        columns[x] = enlarged_from(x, small.width, width);
    for (int plane = 0; plane < step->planes; plane++) {
        step->dsp.fields.normal(grain->key, plane * area, area, field);
        for (int y = 0; y < height; y++) {
            enlarge_row(field, small.width, enlarged_from(y, small.height, height), columns, line,
                        noise, width);
            add_run(grain, plane, (size_t)y * width, width, noise);
        }
    }
    arena_rewind(arena, mark);
    return 0;
}

static int apply_gauss(const void *op, struct canvas *canvas, struct draws *draws,
                       struct error *err)
{
    struct grain grain = {.step = op};
    grain.deviation = (float)(255 * draw_within(draws, grain.step->std_range));
    grain.mean = (float)(255 * draw_within(draws, grain.step->mean_range));
    grain.key = draw_bits(draws);
    if (canvas_pixels(canvas, &grain.pixels, err) < 0)
        return -1;
    if (grain.step->scale < 1)
        return add_coarse(&grain, canvas->arena, err);
    add_fine(&grain);
    return 0;
}

OPERATION(albumentations__gauss_noise, .size = sizeof(struct gauss_noise), .random = true,
          .prepare = prepare_gauss, .apply = apply_gauss);

struct sensor_noise {
    struct noise_kernels dsp;
    double color_shift[2], intensity[2];
};

static int prepare_iso(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct sensor_noise *step = op;
    const Albumentations__ISONoise *given = message;
    if (outlook->gray)
        return error_set(err, ERROR_ARGUMENT, "it is for colour, and the images are grey");
    *step = (struct sensor_noise){.color_shift = {0.01, 0.05}, .intensity = {0.1, 0.5}};
    kernels_init(&step->dsp, outlook);
    if (OP_RANGE(step->color_shift, given, color_shift, 0, 1, err) < 0)
        return -1;
    return OP_RANGE(step->intensity, given, intensity, 0, MAX_INTENSITY, err);
}

/* On a scale of 0 to 1, so at most a half. */
static double lightness_deviation(const struct spaces_dsp *dsp, const struct planes *pixels)
{
    uint64_t moments[2] = {0, 0};
    dsp->lightness_moments(pixels->data, planes_area(pixels), moments);
    double area = (double)planes_area(pixels), mean = (double)moments[0] / area;
    return sqrt(fmax((double)moments[1] / area - mean * mean, 0)) / 510;
}

/* Poisson's distribution function. Its first terms are enough: up to an intensity of 1 the rate is
 * at most a half, and beyond that one event makes a pixel white. */
static void fill_thresholds(float thresholds[POISSON_TERMS], double rate)
{
    double chance = portable_exp(-rate), sum = 0;
    for (int k = 0; k < POISSON_TERMS; k++) {
        thresholds[k] = (float)(sum += chance);
        chance *= rate / (k + 1);
    }
}

static int apply_iso(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct sensor_noise *step = op;
    double color_shift = draw_within(draws, step->color_shift);
    double intensity = draw_within(draws, step->intensity);
    uint64_t hue_key = draw_bits(draws), light_key = draw_bits(draws);
    struct planes pixels;
    if (canvas_pixels(canvas, &pixels, err) < 0)
        return -1;
    /* Albumentations takes this deviation as degrees. */
    struct iso_noise noise = {.turn = (float)(color_shift * intensity / 60),
                              .lift = (float)intensity};
    fill_thresholds(noise.thresholds, lightness_deviation(&step->dsp.pixels, &pixels) * intensity);
    _Alignas(64) float normal[CHUNK], uniform[CHUNK];
    for (size_t start = 0, area = planes_area(&pixels); start < area; start += CHUNK) {
        size_t count = MIN(area - start, CHUNK);
        step->dsp.fields.normal(hue_key, start, count, normal);
        step->dsp.fields.uniform(light_key, start, count, uniform);
        step->dsp.pixels.add_iso_noise(PLANES_FROM(pixels.data, start), count, normal, uniform,
                                       &noise);
    }
    return 0;
}

OPERATION(albumentations__isonoise, .size = sizeof(struct sensor_noise), .random = true,
          .prepare = prepare_iso, .apply = apply_iso);
