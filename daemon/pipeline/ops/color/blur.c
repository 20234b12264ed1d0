/* GaussianBlur and PillowBlur: one draw each, of the deviation. */
#include "daemon/pipeline/ops/color/blur.h"

#include "daemon/pipeline/offload/recording.h"
#include "proto/ops/color.pb-c.h"

#define SMALLEST_SIGMA 1e-30
#define LARGEST_SIGMA 1e30

void blurrer_init(struct blurrer *blurrer, const struct outlook *outlook)
{
    blur_dsp_init(&blurrer->dsp, outlook->planning->cpu);
    blurrer->gray = outlook->gray;
}

/* The memory of one blur. */
struct blurring {
    struct planes in, out;
    struct arena_mark mark;
    void *scratch;
};

static int begin(struct blurring *work, const struct blurrer *blurrer, struct canvas *canvas,
                 size_t scratch_size, struct error *err)
{
    if (canvas_peek(canvas, &work->in, err) < 0 ||
        canvas_new_pixels(canvas, work->in.width, work->in.height, &work->out, err) < 0)
        return -1;
    work->in.channels = blurrer->gray ? 1 : 3;
    work->mark = canvas->arena->top;
    return (work->scratch = arena_alloc(canvas->arena, scratch_size, err)) ? 0 : -1;
}

static int finish(const struct blurring *work, struct canvas *canvas)
{
    arena_rewind(canvas->arena, work->mark);
    repeat_first_plane(&work->out, work->in.channels);
    canvas_replace(canvas, &work->out);
    return 0;
}

int blur_as_pillow(const struct blurrer *blurrer, struct canvas *canvas, double radius,
                   struct error *err)
{
    struct size size = canvas_size(canvas);
    struct box_filter box = box_filter_for((float)radius);
    if (canvas->on_gpu)
        return record_step(canvas, (struct gpu_step){STEP_BOX_BLUR, .box = box}, err);
    struct blurring work;
    if (begin(&work, blurrer, canvas, box_blur_scratch_size(box, size.width, size.height), err) < 0)
        return -1;
    box_blur(&blurrer->dsp, box, &work.in, &work.out, work.scratch);
    return finish(&work, canvas);
}

struct blur {
    struct blurrer blurrer;
    double deviation[2];
    int kernel_size[2]; /* across and down */
};

static int prepare_pillow(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct blur *blur = op;
    const Pb__PillowBlur *given = message;
    *blur = (struct blur){.deviation = {0.1, 2}};
    blurrer_init(&blur->blurrer, outlook);
    return OP_RANGE(blur->deviation, given, radius, 0, BOX_BLUR_LARGEST, err);
}

static int apply_pillow(const void *op, struct canvas *canvas, struct draws *draws,
                        struct error *err)
{
    const struct blur *blur = op;
    double radius = draw_within(draws, blur->deviation);
    return blur_as_pillow(&blur->blurrer, canvas, radius, err);
}

static int prepare_gaussian(void *op, const void *message, struct outlook *outlook,
                            struct error *err)
{
    struct blur *blur = op;
    const Pb__GaussianBlur *given = message;
    *blur = (struct blur){.deviation = {0.1, 2}};
    blurrer_init(&blur->blurrer, outlook);
    if (given->n_kernel_size != 1 && given->n_kernel_size != 2)
        return error_set(err, ERROR_ARGUMENT, "kernel_size must be one number or (width, height)");
    for (size_t i = 0; i < 2; i++) {
        int size = blur->kernel_size[i] = given->kernel_size[i % given->n_kernel_size];
        if (size % 2 != 1 || size > GAUSSIAN_LONGEST)
            return error_set(err, ERROR_ARGUMENT, "kernel_size must be odd and 1 to %d, not %d",
                             GAUSSIAN_LONGEST, size);
    }
    return OP_RANGE(blur->deviation, given, sigma, SMALLEST_SIGMA, LARGEST_SIGMA, err);
}

static int record_gaussian(struct canvas *canvas, const struct gaussian kernels[2],
                           struct error *err)
{
    struct gpu_step step = {.kind = STEP_GAUSSIAN_BLUR};
    for (int i = 0; i < 2; i++) {
        step.gaussian[i].radius = kernels[i].radius;
        step.gaussian[i].weights =
            record_data(canvas, kernels[i].weights, (kernels[i].radius + 1) * sizeof(float));
    }
    return record_step(canvas, step, err);
}

static int apply_gaussian(const void *op, struct canvas *canvas, struct draws *draws,
                          struct error *err)
{
    const struct blur *blur = op;
    double sigma = draw_within(draws, blur->deviation);
    struct gaussian kernels[2];
    for (int i = 0; i < 2; i++)
        gaussian_init(&kernels[i], blur->kernel_size[i], sigma);
    if (canvas->on_gpu)
        return record_gaussian(canvas, kernels, err);
    struct blurring work;
    size_t scratch_size = gaussian_blur_scratch_size(canvas_size(canvas).width);
    if (begin(&work, &blur->blurrer, canvas, scratch_size, err) < 0)
        return -1;
    gaussian_blur(&blur->blurrer.dsp, kernels, &work.in, &work.out, work.scratch);
    return finish(&work, canvas);
}

OPERATION(pb__pillow_blur, .size = sizeof(struct blur), .random = true, .on_gpu = true,
          .prepare = prepare_pillow, .apply = apply_pillow);
OPERATION(pb__gaussian_blur, .size = sizeof(struct blur), .random = true, .on_gpu = true,
          .prepare = prepare_gaussian, .apply = apply_gaussian);
