/* SanitizeBoundingBoxes, ClampBoundingBoxes and ConvertBoundingBoxFormat. They touch no pixel. */
#include "daemon/targets/targets.h"
#include "proto/ops/targets.pb-c.h"

struct sanitize {
    double min_size, min_area;
};

static int prepare_sanitize(void *op, const void *message, struct outlook *outlook,
                            struct error *err)
{
    struct sanitize *limits = op;
    const Pb__SanitizeBoundingBoxes *given = message;
    limits->min_size = given->min_size == 0 ? 1 : given->min_size;
    limits->min_area = given->min_area == 0 ? 1 : given->min_area;
    if (op_within("min_size", limits->min_size, 1, 1e18, err) < 0 ||
        op_within("min_area", limits->min_area, 1, 1e18, err) < 0)
        return -1;
    return outlook_require_boxes(outlook, err);
}

static bool is_sane(struct box box, struct size size, const struct sanitize *limits)
{
    return box.right - box.left >= limits->min_size && box.bottom - box.top >= limits->min_size &&
           box_area(box) >= limits->min_area && box.left >= 0 && box.top >= 0 &&
           (float)box.right <= (float)size.width && (float)box.bottom <= (float)size.height;
}

static int sanitize(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    (void)draws, (void)err;
    struct targets *targets = canvas_targets(canvas);
    if (!targets)
        return 0;
    EACH_OBJECT (object, &targets->objects)
        object->dropped = !is_sane(object->box, targets->size, op);
    objects_sweep(&targets->objects);
    return 0;
}

static int prepare_clamp(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    (void)op, (void)message, (void)outlook, (void)err;
    return 0;
}

static int clamp(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    (void)op, (void)draws, (void)err;
    struct targets *targets = canvas_targets(canvas);
    if (targets)
        objects_clip(&targets->objects, targets->size);
    return 0;
}

static int prepare_format(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    (void)outlook, (void)err;
    *(enum box_format *)op =
        (enum box_format)((const Pb__ConvertBoundingBoxFormat *)message)->format;
    return 0;
}

static int set_format(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    (void)draws, (void)err;
    struct targets *targets = canvas_targets(canvas);
    if (targets) {
        targets->format = *(const enum box_format *)op;
        targets->relative = false;
    }
    return 0;
}

OPERATION(pb__sanitize_bounding_boxes, .size = sizeof(struct sanitize), .after_normalize = true,
          .prepare = prepare_sanitize, .apply = sanitize);
OPERATION(pb__clamp_bounding_boxes, .after_normalize = true, .prepare = prepare_clamp,
          .apply = clamp);
OPERATION(pb__convert_bounding_box_format, .size = sizeof(enum box_format), .after_normalize = true,
          .prepare = prepare_format, .apply = set_format);
