/* The flips, Transpose, RandomRotate90 and D4. The last two draw one of their symmetries. */
#include "daemon/pipeline/ops/albumentations/arguments.h"
#include "kernels/transpose.h"

/* They are done in this order. */
enum {
    TRANSPOSE = 1,
    ACROSS = 2,
    DOWN = 4,
};

/* Albumentations' e, r90, r180, r270, v, hvt, h and t. */
static const unsigned group[] = {
    0,    TRANSPOSE | DOWN,          ACROSS | DOWN, TRANSPOSE | ACROSS,
    DOWN, TRANSPOSE | ACROSS | DOWN, ACROSS,        TRANSPOSE,
};

struct symmetry {
    struct transpose_dsp dsp;
    const unsigned *choices;
    int count;
};

static int choose_from(struct symmetry *symmetry, int first, int count, struct outlook *outlook,
                       struct error *err)
{
    bool transposes = count > 1 || group[first] & TRANSPOSE;
    if (transposes && outlook->has_values)
        return error_set(err, ERROR_UNSUPPORTED,
                         "it cannot follow erasing or noise on floats: put it before");
    outlook->planning->transposes += transposes;
    *symmetry = (struct symmetry){.choices = group + first, .count = count};
    transpose_dsp_init(&symmetry->dsp, outlook->planning->cpu);
    struct size size = outlook->size, turned = {size.height, size.width};
    if (count > 1)
        outlook_resize(outlook, size.width == size.height ? size : (struct size){0});
    else if (transposes)
        outlook_resize(outlook, turned);
    return 0;
}

static int transpose(const struct symmetry *symmetry, struct canvas *canvas, struct error *err)
{
    struct planes in, out;
    if (canvas_peek(canvas, &in, err) < 0 ||
        canvas_new_pixels(canvas, in.height, in.width, &out, err) < 0)
        return -1;
    for (int c = 0; c < 3; c++)
        symmetry->dsp.plane(in.data[c], in.stride, in.width, in.height, out.data[c], out.stride);
    canvas_replace(canvas, &out);
    canvas_moved(canvas, (struct motion){.kind = MOTION_TRANSPOSE,
                                         .from = {in.width, in.height},
                                         .to = {out.width, out.height}});
    return 0;
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct symmetry *symmetry = op;
    unsigned chosen = symmetry->choices[draw_below(draws, symmetry->count)];
    if (chosen & TRANSPOSE && transpose(symmetry, canvas, err) < 0)
        return -1;
    if (chosen & ACROSS)
        canvas_flip(canvas, true);
    if (chosen & DOWN)
        canvas_flip(canvas, false);
    return 0;
}

/* One of `count` elements of the group, from `first` on. */
#define SYMMETRY(name, first, count)                                                          \
    static int prepare_##name(void *op, const void *message, struct outlook *outlook,         \
                              struct error *err)                                              \
    {                                                                                         \
        (void)message;                                                                        \
        return choose_from(op, first, count, outlook, err);                                   \
    }                                                                                         \
    OPERATION(albumentations__##name, .size = sizeof(struct symmetry), .random = (count) > 1, \
              .after_normalize = true, .prepare = prepare_##name, .apply = apply)

SYMMETRY(d4, 0, 8);
SYMMETRY(random_rotate90, 0, 4);
SYMMETRY(vertical_flip, 4, 1);
SYMMETRY(horizontal_flip, 6, 1);
SYMMETRY(transpose, 7, 1);
