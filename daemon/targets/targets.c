#include "daemon/targets/targets.h"

static bool has_masks(const struct targets *targets)
{
    return targets_have(targets, TARGET_MASKS | TARGET_MASK);
}

static struct rect inside(struct rect area, struct size size)
{
    struct box box = {area.x, area.y, (double)area.x + area.width, (double)area.y + area.height};
    box = box_clip(box, box_of_size(size));
    return (struct rect){(int)box.left, (int)box.top, (int)MAX(box.right - box.left, 0),
                         (int)MAX(box.bottom - box.top, 0)};
}

static int blank(struct targets *targets, struct motion hole)
{
    hole.area = inside(hole.area, targets->size);
    if (has_masks(targets) && trail_follow(&targets->trail, &hole, &targets->error) < 0)
        return -1;
    if (hole.library != LIBRARY_ALBUMENTATIONS || targets->objects.count == 0)
        return 0;
    return holes_add(&targets->holes, targets->size, hole.area, &targets->error);
}

static int move(struct targets *targets, const struct motion *motion)
{
    struct error *err = &targets->error;
    if (motion->from.width != targets->size.width || motion->from.height != targets->size.height ||
        targets->holes.map.data)
        return error_set(err, ERROR_DAEMON, "a step left its targets behind, which is a bug");
    if (objects_follow(&targets->objects, motion, err) < 0 ||
        (has_masks(targets) && trail_follow(&targets->trail, motion, err) < 0))
        return -1;
    targets->size = motion->to;
    if (!targets_have(targets, TARGET_BOXES)) /* no filter keeps what stands in for them small */
        objects_clip(&targets->objects, targets->size);
    if (motion->library == LIBRARY_TORCHVISION &&
        (motion->kind == MOTION_CROP || motion->kind == MOTION_PAD ||
         motion->kind == MOTION_WARP)) {
        objects_clip(&targets->objects, targets->size);
        objects_hide_outside(&targets->objects, targets->size);
    }
    return 0;
}

static void follow(struct follower *follower, const struct motion *motion)
{
    struct targets *targets = CONTAINER_OF(follower, struct targets, follower);
    if (targets->error.code != ERROR_NONE)
        return;
    if (motion->kind == MOTION_HOLE)
        blank(targets, *motion);
    else
        move(targets, motion);
}

static void apply_rules(struct targets *targets, bool at_end)
{
    struct objects *objects = &targets->objects;
    bool boxes = targets_have(targets, TARGET_BOXES);
    bool hides = !targets->keypoint_rules.keep_invisible;
    if (targets->holes.map.data && boxes)
        holes_filter_boxes(&targets->holes, objects, &targets->box_rules);
    if (targets->holes.map.data && hides)
        holes_hide_keypoints(&targets->holes, objects);
    block_free(&targets->holes.map);
    if (boxes && (at_end || !targets->box_rules.only_at_end))
        filter_boxes(objects, targets->size, &targets->box_rules);
    if (hides && (at_end || !targets->keypoint_rules.only_at_end))
        objects_hide_outside(objects, targets->size);
}

static void end_step(struct follower *follower, enum library library)
{
    struct targets *targets = CONTAINER_OF(follower, struct targets, follower);
    targets->albumentations |= library == LIBRARY_ALBUMENTATIONS;
    if ((library == LIBRARY_ALBUMENTATIONS || targets->has_rules) && !targets->step_only_sets_rules)
        apply_rules(targets, false);
    targets->has_rules |= targets->step_only_sets_rules;
    targets->step_only_sets_rules = false;
}

static int check_sample(const struct targets *targets, struct error *err)
{
    const struct annotated_sample *sample = targets->sample;
    uint32_t width = targets->size.width, height = targets->size.height;
    if (annotations_range(sample->first_object, sample->objects,
                          targets->annotations->header.objects, err) < 0)
        return -1;
    if (sample->objects > MAX_OBJECTS)
        return error_set(err, ERROR_SAMPLE, "it has over %d objects", MAX_OBJECTS);
    if (!sample->width || !sample->height || (sample->width == width && sample->height == height))
        return 0;
    return error_set(err, ERROR_SAMPLE,
                     "it has %u x %u pixels, and its annotations are for %u x %u%s", width, height,
                     sample->width, sample->height,
                     sample->width == height && sample->height == width
                         ? " (exif_orientation= may have to be the opposite)"
                         : "");
}

int targets_begin(struct targets *targets, const struct annotations *annotations, uint64_t index,
                  struct size size, struct budget *budget, struct error *err)
{
    *targets = (struct targets){.follower = {follow, end_step},
                                .annotations = annotations,
                                .sample = &annotations->samples[index],
                                .original = size,
                                .size = size,
                                .objects.memory.budget = budget,
                                .holes.map.budget = budget};
    if (check_sample(targets, err) < 0)
        return -1;
    struct annotated_sample wanted = *targets->sample;
    wanted.objects = targets_have(targets, TARGETS_OF_OBJECTS) ? wanted.objects : 0;
    if (objects_load(&targets->objects, annotations, &wanted, size, err) < 0)
        return -1;
    return has_masks(targets)
               ? trail_init(&targets->trail, size, annotations->header.ignore, budget, err)
               : 0;
}

int targets_end(struct targets *targets, struct error *err)
{
    if (targets->error.code != ERROR_NONE) {
        *err = targets->error;
        return -1;
    }
    if (targets->albumentations)
        apply_rules(targets, true);
    return 0;
}

void targets_clear(struct targets *targets)
{
    block_free(&targets->objects.memory);
    block_free(&targets->holes.map);
    trail_clear(&targets->trail);
}

int outlook_require_boxes(const struct outlook *outlook, struct error *err)
{
    const struct outputs *outputs = outlook->planning->outputs;
    for (unsigned i = 0; i < outputs->count; i++)
        if (strcmp(outputs->of[i].name, "boxes") == 0)
            return 0;
    return error_set(err, ERROR_ARGUMENT,
                     "it needs a dataset with boxes, and them among the loader's targets");
}
