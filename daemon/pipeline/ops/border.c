#include "daemon/pipeline/ops/border.h"

enum pad_mode border_mode(Pb__PaddingMode mode)
{
    static const enum pad_mode modes[] = {
        [PB__PADDING_MODE__CONSTANT] = PAD_CONSTANT,
        [PB__PADDING_MODE__EDGE] = PAD_EDGE,
        [PB__PADDING_MODE__REFLECT] = PAD_REFLECT,
        [PB__PADDING_MODE__SYMMETRIC] = PAD_SYMMETRIC,
    };
    return modes[mode];
}

int border_read_sides(struct border *border, const int32_t *values, size_t count, int least,
                      struct error *err)
{
    if (count == 0)
        return 0;
    if (count != 1 && count != 2 && count != 4)
        return error_set(err, ERROR_ARGUMENT, "padding must be 1, 2 or 4 numbers, not %zu", count);
    int *sides[] = {&border->left, &border->top, &border->right, &border->bottom};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        *sides[i] = values[i % count];
        if (*sides[i] < least || *sides[i] > MAX_SIDE)
            return error_set(err, ERROR_ARGUMENT, "padding must be %d to %d, not %d", least,
                             MAX_SIDE, *sides[i]);
    }
    return 0;
}

/* Returns how much a side is to lose, and leaves it what it is to gain. */
static int take_cut(int *side)
{
    int cut = MAX(-*side, 0);
    *side += cut;
    return cut;
}

int border_apply(struct border border, struct canvas *canvas, struct error *err)
{
    struct size in = canvas_size(canvas);
    struct rect kept = {.x = take_cut(&border.left), .y = take_cut(&border.top)};
    kept.width = in.width - kept.x - take_cut(&border.right);
    kept.height = in.height - kept.y - take_cut(&border.bottom);
    if (kept.width < 1 || kept.height < 1)
        return error_set(err, ERROR_SAMPLE,
                         "negative padding leaves nothing of an image of %d x %d", in.width,
                         in.height);
    if (kept.width < in.width || kept.height < in.height)
        canvas_crop(canvas, kept);
    return canvas_pad(canvas, &border, err);
}
