#include "daemon/targets/outputs.h"

static int add(struct outputs *outputs, bool wanted, unsigned *number, struct output output,
               struct error *err)
{
    *number = outputs->count;
    return wanted && outputs_add(outputs, output, err) < 0 ? -1 : 0;
}

static struct output small(const char *name, Pb__Dtype dtype)
{
    return (struct output){.name = name, .dtype = dtype, .form = OUTPUT_SMALL};
}

int target_outputs_add_objects(struct target_outputs *numbers, struct outputs *outputs,
                               const struct annotations *annotations, struct error *err)
{
    const Pb__Dtype whole = PB__DTYPE__INT64, real = PB__DTYPE__FLOAT32;
    uint64_t kinds = annotations->header.targets;
    bool objects = kinds & TARGETS_OF_OBJECTS, boxes = kinds & TARGET_BOXES;
    if (add(outputs, objects, &numbers->counts, small("object_counts", whole), err) < 0 ||
        add(outputs, objects, &numbers->objects, small("objects", whole), err) < 0 ||
        add(outputs, boxes, &numbers->boxes, small("boxes", real), err) < 0 ||
        add(outputs, boxes, &numbers->area_scales, small("area_scales", real), err) < 0)
        return -1;
    return add(outputs, kinds & TARGET_KEYPOINTS, &numbers->keypoints, small("keypoints", real),
               err);
}

int target_outputs_add_masks(struct target_outputs *numbers, struct outputs *outputs,
                             const struct annotations *annotations, unsigned images,
                             struct error *err)
{
    uint64_t kinds = annotations->header.targets;
    struct output masks = {.name = "masks", .dtype = PB__DTYPE__UINT8, .form = OUTPUT_RAGGED};
    const struct output *like = &outputs->of[images];
    const int64_t *sides = like->shape.sides + like->height_side;
    struct output mask = {.name = "mask",
                          .dtype = PB__DTYPE__INT64,
                          .form = like->form,
                          .shape = {like->shape.rank ? 2 : 0, {sides[0], sides[1]}}};
    return add(outputs, kinds & TARGET_MASKS, &numbers->masks, masks, err)
               ?: add(outputs, kinds & TARGET_MASK, &numbers->mask, mask, err);
}
