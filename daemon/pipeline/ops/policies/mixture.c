#include "daemon/pipeline/ops/policies/mixture.h"

#define MAX_DEPTH 64

int mixture_init(struct mixture *mixture, int width, int depth, double alpha,
                 const struct outlook *outlook, struct error *err)
{
    if (op_within("the number of chains", width, 1, MAX_CHAINS, err) < 0 ||
        op_within("the depth of a chain", MAX(depth, 0), 0, MAX_DEPTH, err) < 0 ||
        op_within("alpha", alpha, 1e-6, 1e6, err) < 0)
        return -1;
    sums_dsp_init(&mixture->dsp, outlook->planning->cpu);
    mixture->width = width;
    mixture->depth = depth;
    for (int i = 0; i < MAX_CHAINS; i++)
        mixture->alphas[i] = alpha;
    return 0;
}

int mixture_chain(const struct mixture *mixture, const void *op, struct canvas *canvas,
                  struct draws *draws, struct planes *pixels, struct error *err)
{
    struct canvas fork;
    if (canvas_fork(canvas, &fork, err) < 0)
        return -1;
    int depth = mixture->depth > 0 ? mixture->depth : (int)draw_between(draws, 1, 3);
    for (int i = 0; i < depth; i++)
        if (mixture->change(op, &fork, draws, err) < 0)
            return -1;
    return canvas_pixels(&fork, pixels, err);
}

int mixture_sum(const struct mixture *mixture, const void *op, float own, const float *weights,
                struct canvas *canvas, struct draws *draws, const struct planes *out,
                struct error *err)
{
    struct planes pixels;
    if (canvas_pixels(canvas, &pixels, err) < 0)
        return -1;
    size_t count = (size_t)3 * pixels.width * pixels.height;
    struct arena_mark before = canvas->arena->top;
    float *sums = arena_alloc(canvas->arena, count * sizeof(float), err);
    if (!sums)
        return -1;
    memset(sums, 0, count * sizeof(float));
    mixture->dsp.add_levels(sums, pixels.data[0], own, count);
    struct arena_mark mark = canvas->arena->top;
    for (int i = 0; i < mixture->width; i++) {
        if (mixture_chain(mixture, op, canvas, draws, &pixels, err) < 0)
            return -1;
        mixture->dsp.add_levels(sums, pixels.data[0], weights[i], count);
        arena_rewind(canvas->arena, mark);
    }
    mixture->dsp.truncate(sums, out->data[0], count);
    arena_rewind(canvas->arena, before);
    return 0;
}
