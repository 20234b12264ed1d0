/* MixUp, CutMix and timm's Mixup. They draw at the position of the batch's first sample, unless
 * timm's mode says otherwise.
 *
 * Each draws a sample's own share from a beta distribution, and then for a box the column and the
 * row of its centre. timm's first draws whether to mix and, if it can do both, whether to cut; it
 * draws the row first, or with cutmix_minmax the height, the width, the top and the left. */
#include <math.h>

#include "daemon/pipeline/mixing.h"
#include "proto/ops/timm_values.pb-c.h"
#include "proto/ops/values.pb-c.h"

#define LEAST_ALPHA 1e-9
#define MOST_ALPHA 1e9

static double draw_beta(struct draws *draws, double alpha)
{
    double shares[2];
    draw_shares(draws, (double[]){alpha, alpha}, shares, 2);
    return shares[0];
}

/* What lies inside the image of a box about a centre. */
static struct rect clipped_box(struct size in, int x, int y, struct size size)
{
    int left = MAX(x - size.width / 2, 0), top = MAX(y - size.height / 2, 0);
    return (struct rect){left, top, MIN(x + (size.width + 1) / 2, in.width) - left,
                         MIN(y + (size.height + 1) / 2, in.height) - top};
}

static double share_outside(struct rect box, struct size in)
{
    return 1 - (double)box.width * box.height / ((double)in.width * in.height);
}

static int prepare_alpha(double *alpha, bool given, double value, struct outlook *outlook,
                         struct error *err)
{
    if (op_within("alpha", *alpha = given ? value : 1, LEAST_ALPHA, MOST_ALPHA, err) < 0)
        return -1;
    return mixer_add_step(outlook, PAIRING_PREVIOUS, err);
}

static int prepare_mix_up(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    const Pb__MixUp *given = message;
    return prepare_alpha(op, given->shape_case, given->alpha, outlook, err);
}

static int prepare_cut_mix(void *op, const void *message, struct outlook *outlook,
                           struct error *err)
{
    const Pb__CutMix *given = message;
    return prepare_alpha(op, given->shape_case, given->alpha, outlook, err);
}

static int mix_up(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    (void)err;
    float share = (float)draw_beta(draws, *(const double *)op);
    canvas->pieces->ingredient->mix = mix_of(MIX_WEIGHTED, share, (struct rect){0});
    return 0;
}

static int cut_mix(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    (void)err;
    struct size in = canvas_size(canvas);
    double half = sqrt(1.0 - (float)draw_beta(draws, *(const double *)op)) / 2;
    int x = (int)draw_below(draws, in.width);
    int y = (int)draw_below(draws, in.height);
    struct size size = {2 * (int)(half * in.width), 2 * (int)(half * in.height)};
    struct rect box = clipped_box(in, x, y, size);
    canvas->pieces->ingredient->mix = mix_of(MIX_BOX, share_outside(box, in), box);
    return 0;
}

OPERATION(pb__mix_up, .size = sizeof(double), .random = true, .after_normalize = true,
          .on_gpu = true, .prepare = prepare_mix_up, .apply = mix_up);
OPERATION(pb__cut_mix, .size = sizeof(double), .random = true, .after_normalize = true,
          .on_gpu = true, .prepare = prepare_cut_mix, .apply = cut_mix);

struct timm_mixup {
    double mixup_alpha, cutmix_alpha, p, switch_p, sides[2];
    bool has_sides, corrects_share;
    Timm__Mixup__Mode mode;
};

static int check_alpha(const char *name, double alpha, struct error *err)
{
    return op_within(name, alpha, alpha > 0 ? LEAST_ALPHA : 0, MOST_ALPHA, err);
}

static int prepare_timm(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct timm_mixup *mixup = op;
    const Timm__Mixup *given = message;
    *mixup = (struct timm_mixup){
        .mixup_alpha = given->shape_case ? given->mixup_alpha : 1,
        .cutmix_alpha = given->n_cutmix_minmax ? 1 : given->cutmix_alpha,
        .p = given->probability_case ? given->prob : 1,
        .switch_p = given->switching_case ? given->switch_prob : 0.5,
        .has_sides = given->n_cutmix_minmax > 0,
        .corrects_share = !given->correction_case || given->correct_lam || given->n_cutmix_minmax,
        .mode = given->mode,
    };
    if (check_alpha("mixup_alpha", mixup->mixup_alpha, err) < 0 ||
        check_alpha("cutmix_alpha", mixup->cutmix_alpha, err) < 0 ||
        op_within("prob", mixup->p, 0, 1, err) < 0 ||
        op_within("switch_prob", mixup->switch_p, 0, 1, err) < 0 ||
        OP_RANGE(mixup->sides, given, cutmix_minmax, 0, 1, err) < 0)
        return -1;
    if (mixup->p > 0 && mixup->mixup_alpha == 0 && mixup->cutmix_alpha == 0)
        return error_set(err, ERROR_ARGUMENT,
                         "it needs a positive mixup_alpha or cutmix_alpha, or cutmix_minmax");
    return mixer_add_step(outlook, PAIRING_MIRROR, err);
}

static int draw_side(const struct timm_mixup *mixup, int whole, struct draws *draws)
{
    int least = (int)(whole * mixup->sides[0]), end = (int)(whole * mixup->sides[1]);
    return least + (int)draw_below(draws, end - least);
}

static struct rect draw_timm_box(const struct timm_mixup *mixup, struct size in, double share,
                                 struct draws *draws)
{
    struct rect box;
    if (mixup->has_sides) {
        box.height = draw_side(mixup, in.height, draws);
        box.width = draw_side(mixup, in.width, draws);
        box.y = (int)draw_between(draws, 0, in.height - box.height);
        box.x = (int)draw_between(draws, 0, in.width - box.width);
        return box;
    }
    double part = sqrt(1 - share);
    int y = (int)draw_below(draws, in.height);
    int x = (int)draw_below(draws, in.width);
    return clipped_box(in, x, y, (struct size){(int)(in.width * part), (int)(in.height * part)});
}

/* timm keeps a batch's share in a double, and a sample's in a float. */
static double kept(const struct timm_mixup *mixup, double share)
{
    return mixup->mode == TIMM__MIXUP__MODE__BATCH ? share : (float)share;
}

static int apply_timm(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    (void)err;
    const struct timm_mixup *mixup = op;
    struct ingredient *sample = canvas->pieces->ingredient;
    if (mixup->mode == TIMM__MIXUP__MODE__ELEM)
        draws->position = sample->position;
    if (mixup->mode == TIMM__MIXUP__MODE__PAIR)
        draws->position = MIN(sample->position, sample->partner_position);
    if (sample->position == sample->partner_position || !draw_chance(draws, mixup->p))
        return 0;
    bool cuts = mixup->cutmix_alpha > 0;
    if (cuts && mixup->mixup_alpha > 0)
        cuts = draw_chance(draws, mixup->switch_p);
    double share = kept(mixup, draw_beta(draws, cuts ? mixup->cutmix_alpha : mixup->mixup_alpha));
    if (share == 1)
        return 0;
    struct rect box = {0};
    if (cuts)
        box = draw_timm_box(mixup, canvas_size(canvas), share, draws);
    if (cuts && mixup->corrects_share)
        share = kept(mixup, share_outside(box, canvas_size(canvas)));
    sample->mix = mix_of(cuts ? MIX_BOX : MIX_WEIGHTED, share, box);
    return 0;
}

OPERATION(timm__mixup, .size = sizeof(struct timm_mixup), .random = true, .after_normalize = true,
          .on_gpu = true, .prepare = prepare_timm, .apply = apply_timm);
