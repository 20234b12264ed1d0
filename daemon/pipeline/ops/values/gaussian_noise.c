/* GaussianNoise: one draw, the key of a normal field that has an element for each value. */
#include "daemon/pipeline/values.h"
#include "kernels/noise/noise.h"
#include "proto/ops/values.pb-c.h"

#define CHUNK 2048 /* normals that are made at a time */
#define LARGEST 1e9
#define LARGEST_ON_LEVELS 16 /* torchvision adds in 16 bits */

struct gaussian_noise {
    struct noise_dsp noise;
    struct float_stage stage;
    struct jitter jitter;
    bool on_values, gray;
};

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct gaussian_noise *step = op;
    const Pb__GaussianNoise *given = message;
    step->on_values = outlook->normalized;
    step->gray = outlook->gray;
    double sigma = given->deviation_case ? given->sigma : 0.1, scale = step->on_values ? 1 : 255;
    double most = step->on_values ? LARGEST : LARGEST_ON_LEVELS;
    if (op_within("mean", given->mean, -most, most, err) < 0 ||
        op_within("sigma", sigma, 0, most, err) < 0)
        return -1;
    step->jitter = (struct jitter){(float)(given->mean * scale), (float)(sigma * scale),
                                   !given->clipping_case || given->clip};
    noise_dsp_init(&step->noise, outlook->planning->cpu);
    if (step->on_values)
        float_stage_prepare(&step->stage, outlook);
    else
        values_dsp_init(&step->stage.dsp, outlook->planning->cpu);
    return 0;
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct gaussian_noise *step = op;
    struct planes pixels = {0};
    float *values = NULL;
    if ((step->on_values ? canvas_values(canvas, &step->stage, &values, err)
                         : canvas_pixels(canvas, &pixels, err)) < 0)
        return -1;
    size_t area = (size_t)canvas_size(canvas).width * canvas_size(canvas).height;
    size_t total = step->gray ? area : 3 * area;
    uint64_t key = draw_bits(draws);
    for (size_t first = 0; first < total; first += CHUNK) {
        _Alignas(64) float normals[CHUNK];
        size_t count = MIN(total - first, CHUNK);
        step->noise.normal(key, first, count, normals);
        if (step->on_values)
            step->stage.dsp.jitter(values + first, normals, count, step->jitter);
        else
            step->stage.dsp.jitter_levels(pixels.data[0] + first, normals, count, step->jitter);
    }
    if (step->gray && !step->on_values)
        repeat_first_plane(&pixels, 1);
    return 0;
}

OPERATION(pb__gaussian_noise, .size = sizeof(struct gaussian_noise), .random = true,
          .after_normalize = true, .prepare = prepare, .apply = apply);
