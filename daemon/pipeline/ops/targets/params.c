/* Albumentations' BboxParams and KeypointParams: the rules for the steps after them. */
#include "daemon/targets/targets.h"
#include "proto/ops/albumentations_targets.pb-c.h"

struct box_params {
    struct box_rules rules;
    enum box_format format;
    bool relative, clip, filter;
};

static int prepare_boxes(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    (void)outlook;
    const Albumentations__BboxParams *given = message;
    bool coco = given->format == ALBUMENTATIONS__BBOX_PARAMS__FORMAT__COCO;
    bool yolo = given->format == ALBUMENTATIONS__BBOX_PARAMS__FORMAT__YOLO;
    *(struct box_params *)op = (struct box_params){
        .rules = {given->min_area, given->min_visibility, given->min_width, given->min_height,
                  given->ratio_case ? given->max_accept_ratio : 0,
                  given->checks_case && !given->check_each_transform},
        .format = yolo   ? BOX_MIDDLE_AND_SIZE
                  : coco ? BOX_CORNER_AND_SIZE
                         : BOX_CORNERS,
        .relative = yolo || given->format == ALBUMENTATIONS__BBOX_PARAMS__FORMAT__ALBUMENTATIONS,
        .clip = given->clip,
        .filter = given->filter_invalid_bboxes,
    };
    if (op_within("min_area", given->min_area, 0, 1e18, err) < 0 ||
        op_within("min_visibility", given->min_visibility, 0, 1, err) < 0 ||
        op_within("min_width", given->min_width, 0, 1e18, err) < 0 ||
        op_within("min_height", given->min_height, 0, 1e18, err) < 0)
        return -1;
    return given->ratio_case ? op_within("max_accept_ratio", given->max_accept_ratio, 1, 1e18, err)
                             : 0;
}

static int set_boxes(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    (void)draws, (void)err;
    const struct box_params *params = op;
    struct targets *targets = canvas_targets(canvas);
    if (!targets)
        return 0;
    targets->box_rules = params->rules;
    targets->format = params->format;
    targets->relative = params->relative;
    targets->step_only_sets_rules = true;
    if (params->filter)
        filter_boxes(&targets->objects, targets->size, &(struct box_rules){0});
    else if (params->clip)
        objects_clip(&targets->objects, targets->size);
    return 0;
}

static int prepare_points(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    (void)outlook, (void)err;
    const Albumentations__KeypointParams *given = message;
    *(struct keypoint_rules *)op = (struct keypoint_rules){
        .keep_invisible = given->removal_case && !given->remove_invisible,
        .only_at_end = given->checks_case && !given->check_each_transform,
    };
    return 0;
}

static int set_points(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    (void)draws, (void)err;
    struct targets *targets = canvas_targets(canvas);
    if (targets) {
        targets->keypoint_rules = *(const struct keypoint_rules *)op;
        targets->step_only_sets_rules = true;
    }
    return 0;
}

OPERATION(albumentations__bbox_params, .size = sizeof(struct box_params), .after_normalize = true,
          .prepare = prepare_boxes, .apply = set_boxes);
OPERATION(albumentations__keypoint_params, .size = sizeof(struct keypoint_rules),
          .after_normalize = true, .prepare = prepare_points, .apply = set_points);
