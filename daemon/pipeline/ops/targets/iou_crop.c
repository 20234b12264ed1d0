/* RandomIoUCrop: the crop of SSD. A round draws an option, and each of its trials the shares of the
 * width and the height, and then, if their ratio is allowed, the left and the top. */
#include "daemon/targets/targets.h"
#include "proto/ops/targets.pb-c.h"

#define MAX_OPTIONS 64
#define MAX_TRIALS 1000
#define ROUNDS 100 /* after which the image stays whole, where torchvision would go on for ever */

struct iou_crop {
    double scale[2], ratio[2], options[MAX_OPTIONS];
    size_t option_count;
    int trials;
};

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct iou_crop *crop = op;
    const Pb__RandomIoUCrop *given = message;
    *crop = (struct iou_crop){{0.3, 1}, {0.5, 2}, {0, 0.1, 0.3, 0.5, 0.7, 0.9, 1}, 7, 40};
    crop->trials = given->count_case ? given->trials : crop->trials;
    crop->option_count = given->n_sampler_options ?: crop->option_count;
    if (OP_RANGE(crop->scale, given, scale, 0, 1, err) < 0 ||
        OP_RANGE(crop->ratio, given, aspect_ratio, 0, 1e9, err) < 0 ||
        op_within("trials", crop->trials, 0, MAX_TRIALS, err) < 0 ||
        op_within("the number of sampler_options", (double)crop->option_count, 1, MAX_OPTIONS,
                  err) < 0)
        return -1;
    for (size_t i = 0; i < given->n_sampler_options; i++)
        if (op_within("sampler_options", crop->options[i] = given->sampler_options[i], 0, 1e9,
                      err) < 0)
            return -1;
    outlook_resize(outlook, (struct size){0});
    return outlook_require_boxes(outlook, err);
}

static bool has_middle_of(struct box area, struct box box)
{
    double x = (box.left + box.right) / 2, y = (box.top + box.bottom) / 2;
    return area.left < x && x < area.right && area.top < y && y < area.bottom;
}

static bool overlaps_enough(const struct objects *objects, struct box area, double least)
{
    EACH_OBJECT (object, objects) {
        double shared = box_area(box_clip(object->box, area));
        if (has_middle_of(area, object->box) &&
            shared / (box_area(object->box) + box_area(area) - shared) >= least)
            return true;
    }
    return false;
}

static bool draw_area(const struct iou_crop *crop, struct size size, struct draws *draws,
                      struct box *area)
{
    int width = (int)(size.width * draw_within(draws, crop->scale));
    int height = (int)(size.height * draw_within(draws, crop->scale));
    if (width == 0 || height == 0 || (double)width / height < crop->ratio[0] ||
        (double)width / height > crop->ratio[1])
        return false;
    int left = (int)draw_uniform(draws, 0, size.width - width);
    int top = (int)draw_uniform(draws, 0, size.height - height);
    *area = (struct box){left, top, left + width, top + height};
    return true;
}

static void cut(struct canvas *canvas, struct objects *objects, struct box area)
{
    EACH_OBJECT (object, objects)
        if (!has_middle_of(area, object->box))
            object_shrink(object, (struct box){0});
    canvas_crop(canvas, (struct rect){(int)area.left, (int)area.top, (int)(area.right - area.left),
                                      (int)(area.bottom - area.top)});
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    (void)err;
    const struct iou_crop *crop = op;
    struct targets *targets = canvas_targets(canvas);
    for (int round = 0; round < ROUNDS && targets && targets->objects.count > 0; round++) {
        double least = crop->options[draw_below(draws, crop->option_count)];
        if (least >= 1)
            return 0;
        for (int trial = 0; trial < crop->trials; trial++) {
            struct box area;
            if (draw_area(crop, canvas_size(canvas), draws, &area) &&
                overlaps_enough(&targets->objects, area, least)) {
                cut(canvas, &targets->objects, area);
                return 0;
            }
        }
    }
    return 0;
}

OPERATION(pb__random_io_ucrop, .size = sizeof(struct iou_crop), .random = true, .prepare = prepare,
          .apply = apply);
