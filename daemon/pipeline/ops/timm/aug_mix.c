/* timm's AugMixAugment: the image, mixed with several chains of ops. Draws each chain's share, then
 * the shares of all chains and of the image, and then the chains. A link draws which op, and then
 * what that op draws. */
#include "daemon/pipeline/ops/policies/mixture.h"
#include "daemon/pipeline/ops/timm/augment_op.h"

struct aug_mix {
    struct augment_ops ops;
    struct mixture mixture;
    struct color_dsp dsp;
    bool blended;
};

static int any_op(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct augment_ops *ops = &((const struct aug_mix *)op)->ops;
    return augment_op_apply(&ops->of[draw_below(draws, ops->count)], canvas, draws, err);
}

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct aug_mix *mix = op;
    const Timm__AugMixAugment *given = message;
    mix->blended = given->blended;
    mix->mixture.change = any_op;
    color_dsp_init(&mix->dsp, outlook->planning->cpu);
    if (given->n_ops == 0)
        return error_set(err, ERROR_ARGUMENT, "it needs an op to choose");
    if (augment_ops_prepare(&mix->ops, given->ops, given->n_ops, outlook, err) < 0)
        return -1;
    return mixture_init(&mix->mixture, given->chains_case ? given->width : 3, given->depth,
                        given->concentration_case ? given->alpha : 1, outlook, err);
}

static size_t levels_in(const struct planes *pixels)
{
    return (size_t)3 * pixels->width * pixels->height;
}

/* Blends each chain into `out` in turn, by as much as leaves it its share in the end. */
static int blend_chains(const struct aug_mix *mix, float *weights, float all, struct canvas *canvas,
                        struct draws *draws, const struct planes *out, struct error *err)
{
    float left = 1;
    for (int i = mix->mixture.width - 1; i >= 0; i--) {
        weights[i] = left > 0 ? weights[i] * all / left : 0;
        left *= 1 - weights[i];
    }
    struct arena_mark mark = canvas->arena->top;
    for (int i = 0; i < mix->mixture.width; i++) {
        struct planes chain;
        if (mixture_chain(&mix->mixture, mix, canvas, draws, &chain, err) < 0)
            return -1;
        mix->dsp.blend(chain.data[0], out->data[0], levels_in(out),
                       blend_plan(weights[i], BLEND_PILLOW));
        memcpy(out->data[0], chain.data[0], levels_in(out));
        arena_rewind(canvas->arena, mark);
    }
    return 0;
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct aug_mix *mix = op;
    double shares[MAX_CHAINS], halves[2];
    draw_shares(draws, mix->mixture.alphas, shares, mix->mixture.width);
    draw_shares(draws, mix->mixture.alphas, halves, 2);
    float weights[MAX_CHAINS] = {0}, all = (float)halves[0];
    for (int i = 0; i < mix->mixture.width; i++)
        weights[i] = (float)shares[i];
    struct planes in, out;
    if (canvas_pixels(canvas, &in, err) < 0 ||
        canvas_new_pixels(canvas, in.width, in.height, &out, err) < 0)
        return -1;
    if (mix->blended) {
        memcpy(out.data[0], in.data[0], levels_in(&in));
        if (blend_chains(mix, weights, all, canvas, draws, &out, err) < 0)
            return -1;
    } else {
        if (mixture_sum(&mix->mixture, mix, 0, weights, canvas, draws, &out, err) < 0)
            return -1;
        mix->dsp.blend(out.data[0], in.data[0], levels_in(&in), blend_plan(all, BLEND_PILLOW));
    }
    canvas_replace(canvas, &out);
    return 0;
}

static void clear(void *op)
{
    free(((struct aug_mix *)op)->ops.of);
}

OPERATION(timm__aug_mix_augment, .size = sizeof(struct aug_mix), .random = true, .prepare = prepare,
          .apply = apply, .clear = clear);
