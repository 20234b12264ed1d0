/* FiveCrop and TenCrop: the corners and the middle, each as a view. */
#include "daemon/pipeline/ops/op.h"
#include "proto/ops/geometry.pb-c.h"

enum {
    MIDDLE = 4,
    PLACES = 5,
};

struct five_crop {
    struct size size;
    unsigned view;
    bool vertical_flip;
};

static int check_fit(struct size in, struct size crop, enum error_code code, struct error *err)
{
    if (in.width < crop.width || in.height < crop.height)
        return error_set(err, code,
                         "crops of %d x %d are larger than the image of %d x %d (resize first)",
                         crop.width, crop.height, in.width, in.height);
    return 0;
}

static int prepare(struct five_crop *crop, const int32_t *size, size_t count,
                   struct outlook *outlook, struct error *err)
{
    if (op_size(size, count, &crop->size, err) < 0 ||
        (outlook->size.width && check_fit(outlook->size, crop->size, ERROR_ARGUMENT, err) < 0))
        return -1;
    crop->view = outlook->view;
    outlook_resize(outlook, crop->size);
    return 0;
}

static int prepare_five(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    const Pb__FiveCrop *given = message;
    return prepare(op, given->size, given->n_size, outlook, err);
}

static int prepare_ten(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    const Pb__TenCrop *given = message;
    ((struct five_crop *)op)->vertical_flip = given->vertical_flip;
    return prepare(op, given->size, given->n_size, outlook, err);
}

static struct fan fan_out(const void *message)
{
    bool ten = ((const ProtobufCMessage *)message)->descriptor == &pb__ten_crop__descriptor;
    return (struct fan){.views = ten ? 2 * PLACES : PLACES, .same_draws = true};
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    (void)draws;
    const struct five_crop *crop = op;
    struct size in = canvas_size(canvas), size = crop->size;
    if (check_fit(in, size, ERROR_SAMPLE, err) < 0)
        return -1;
    if (crop->view >= PLACES)
        canvas_flip(canvas, !crop->vertical_flip);
    int place = (int)(crop->view % PLACES);
    int across = in.width - size.width, down = in.height - size.height;
    int left = place == MIDDLE ? central_start(across) : place % 2 * across;
    int top = place == MIDDLE ? central_start(down) : place / 2 * down;
    canvas_crop(canvas, (struct rect){left, top, size.width, size.height});
    return 0;
}

OPERATION(pb__five_crop, .size = sizeof(struct five_crop), .after_normalize = true, .on_gpu = true,
          .prepare = prepare_five, .apply = apply, .fan_out = fan_out);
OPERATION(pb__ten_crop, .size = sizeof(struct five_crop), .after_normalize = true, .on_gpu = true,
          .prepare = prepare_ten, .apply = apply, .fan_out = fan_out);
