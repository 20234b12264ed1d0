/* CenterCrop, RandomCrop, Crop and PadIfNeeded. Padding at a random position draws its top and then
 * its left. After that RandomCrop draws its own top and left. */
#include "daemon/pipeline/ops/albumentations/arguments.h"

#define DEFAULT_SIDE 1024

struct crop {
    struct rect area; /* only Crop has a corner; for PadIfNeeded, the least size */
    struct size divisors;
    bool pads;
    Albumentations__PadPosition position;
    struct border border;
};

static int share_before(int missing, Albumentations__PadPosition position, bool at_end,
                        struct draws *draws)
{
    if (position == ALBUMENTATIONS__PAD_POSITION__RANDOM)
        return (int)draw_between(draws, 0, missing);
    return position == ALBUMENTATIONS__PAD_POSITION__CENTER ? missing / 2 : at_end ? missing : 0;
}

static struct border place_padding(const struct crop *crop, struct size missing,
                                   struct draws *draws)
{
    Albumentations__PadPosition position = crop->position;
    bool corner = position == ALBUMENTATIONS__PAD_POSITION__BOTTOM_RIGHT;
    bool low = corner || position == ALBUMENTATIONS__PAD_POSITION__BOTTOM_LEFT;
    bool right = corner || position == ALBUMENTATIONS__PAD_POSITION__TOP_RIGHT;
    struct border border = crop->border;
    border.top = share_before(missing.height, position, low, draws);
    border.left = share_before(missing.width, position, right, draws);
    border.bottom = missing.height - border.top;
    border.right = missing.width - border.left;
    return border;
}

static struct size missing_from(struct size size, struct rect area)
{
    return (struct size){MAX(area.x + area.width - size.width, 0),
                         MAX(area.y + area.height - size.height, 0)};
}

static int check_fit(const struct crop *crop, struct size size, enum error_code code,
                     struct error *err)
{
    struct size missing = missing_from(size, crop->area);
    if (crop->pads || !(missing.width | missing.height))
        return 0;
    return error_set(err, code,
                     "the crop needs %d x %d pixels, and the image has %d x %d (resize first, or "
                     "set pad_if_needed)",
                     crop->area.x + crop->area.width, crop->area.y + crop->area.height, size.width,
                     size.height);
}

/* Crop adds all that is missing at the far sides, whatever its position adds at the near ones. */
static int make_room(const struct crop *crop, struct canvas *canvas, bool all_after,
                     struct draws *draws, struct error *err)
{
    struct size missing = missing_from(canvas_size(canvas), crop->area);
    if (!(missing.width | missing.height))
        return 0;
    if (check_fit(crop, canvas_size(canvas), ERROR_SAMPLE, err) < 0)
        return -1;
    struct border border = place_padding(crop, missing, draws);
    if (all_after) {
        border.right = missing.width;
        border.bottom = missing.height;
    }
    return canvas_pad(canvas, &border, err);
}

static int finish_crop(struct crop *crop, struct size size, const Albumentations__Outside *outside,
                       struct outlook *outlook, struct error *err)
{
    crop->area.width = size.width;
    crop->area.height = size.height;
    if (outlook->size.width && check_fit(crop, outlook->size, ERROR_ARGUMENT, err) < 0)
        return -1;
    outlook_resize(outlook, size);
    return read_outside(&crop->border, outside, outlook, err);
}

#define DEFINE_PREPARE(name, type)                                                             \
    static int name(void *op, const void *message, struct outlook *outlook, struct error *err) \
    {                                                                                          \
        const type *given = message;                                                           \
        struct size size;                                                                      \
        *(struct crop *)op =                                                                   \
            (struct crop){.pads = given->pad_if_needed, .position = given->pad_position};      \
        if (read_sides(&size, given->height, given->width, err) < 0)                           \
            return -1;                                                                         \
        return finish_crop(op, size, given->outside, outlook, err);                            \
    }

DEFINE_PREPARE(prepare_center, Albumentations__CenterCrop)
DEFINE_PREPARE(prepare_random, Albumentations__RandomCrop)

static int prepare_fixed(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct crop *crop = op;
    const Albumentations__Crop *given = message;
    int right = given->x_max ? given->x_max : DEFAULT_SIDE;
    int bottom = given->y_max ? given->y_max : DEFAULT_SIDE;
    if (op_within("x_max", right, 1, MAX_SIDE, err) < 0 ||
        op_within("y_max", bottom, 1, MAX_SIDE, err) < 0 ||
        op_within("x_min", given->x_min, 0, right - 1, err) < 0 ||
        op_within("y_min", given->y_min, 0, bottom - 1, err) < 0)
        return -1;
    *crop = (struct crop){.area = {.x = given->x_min, .y = given->y_min},
                          .pads = given->pad_if_needed,
                          .position = given->pad_position};
    return finish_crop(crop, (struct size){right - given->x_min, bottom - given->y_min},
                       given->outside, outlook, err);
}

static int crop_within(const struct crop *crop, struct canvas *canvas, bool anywhere,
                       struct draws *draws, struct error *err)
{
    if (make_room(crop, canvas, false, draws, err) < 0)
        return -1;
    struct rect area = crop->area;
    int down = canvas_size(canvas).height - area.height;
    int across = canvas_size(canvas).width - area.width;
    area.y = anywhere ? (int)draw_between(draws, 0, down) : down / 2;
    area.x = anywhere ? (int)draw_between(draws, 0, across) : across / 2;
    canvas_crop(canvas, area);
    return 0;
}

static int apply_center(const void *op, struct canvas *canvas, struct draws *draws,
                        struct error *err)
{
    return crop_within(op, canvas, false, draws, err);
}

static int apply_random(const void *op, struct canvas *canvas, struct draws *draws,
                        struct error *err)
{
    return crop_within(op, canvas, true, draws, err);
}

static int apply_fixed(const void *op, struct canvas *canvas, struct draws *draws,
                       struct error *err)
{
    const struct crop *crop = op;
    if (make_room(crop, canvas, true, draws, err) < 0)
        return -1;
    canvas_crop(canvas, crop->area);
    return 0;
}

static int read_pad_side(int *least, int *divisor, const char *name, int32_t given_least,
                         int32_t given_divisor, struct error *err)
{
    if (given_least && given_divisor)
        return error_set(err, ERROR_ARGUMENT, "give min_%s or pad_%s_divisor, not both", name,
                         name);
    *least = given_divisor ? 1 : given_least ? given_least : DEFAULT_SIDE;
    *divisor = given_divisor ? given_divisor : 1;
    if (MIN(*least, *divisor) < 1 || MAX(*least, *divisor) > MAX_SIDE)
        return error_set(err, ERROR_ARGUMENT, "min_%s and pad_%s_divisor must be 1 to %d", name,
                         name, MAX_SIDE);
    return 0;
}

static struct size padded_size(const struct crop *pad, struct size size)
{
    return (struct size){(int)round_up(MAX(size.width, pad->area.width), pad->divisors.width),
                         (int)round_up(MAX(size.height, pad->area.height), pad->divisors.height)};
}

static int prepare_pad(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct crop *pad = op;
    const Albumentations__PadIfNeeded *given = message;
    pad->position = given->position;
    if (read_pad_side(&pad->area.height, &pad->divisors.height, "height", given->min_height,
                      given->pad_height_divisor, err) < 0 ||
        read_pad_side(&pad->area.width, &pad->divisors.width, "width", given->min_width,
                      given->pad_width_divisor, err) < 0 ||
        read_outside(&pad->border, given->outside, outlook, err) < 0)
        return -1;
    struct size padded = padded_size(pad, outlook->size);
    if (outlook->size.width)
        return outlook_try_resize(outlook, padded.width, padded.height, err);
    outlook_resize(outlook, outlook->size);
    return 0;
}

static int apply_pad(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    struct size from = canvas_size(canvas), to = padded_size(op, from);
    struct border border =
        place_padding(op, (struct size){to.width - from.width, to.height - from.height}, draws);
    return canvas_pad(canvas, &border, err);
}

#define CROP(name, ...) OPERATION(name, .size = sizeof(struct crop), .random = true, __VA_ARGS__)

CROP(albumentations__center_crop, .prepare = prepare_center, .apply = apply_center);
CROP(albumentations__random_crop, .prepare = prepare_random, .apply = apply_random);
CROP(albumentations__crop, .prepare = prepare_fixed, .apply = apply_fixed);
CROP(albumentations__pad_if_needed, .prepare = prepare_pad, .apply = apply_pad);
