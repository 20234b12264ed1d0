#include "daemon/targets/objects.h"

#include <math.h>
#include <string.h>

/* A NaN becomes `least`. */
static double clamp(double value, double least, double most)
{
    return value > most ? most : value >= least ? value : least;
}

struct box box_clip(struct box box, struct box bounds)
{
    return (struct box){
        clamp(box.left, bounds.left, bounds.right), clamp(box.top, bounds.top, bounds.bottom),
        clamp(box.right, bounds.left, bounds.right), clamp(box.bottom, bounds.top, bounds.bottom)};
}

int objects_load(struct objects *objects, const struct annotations *annotations,
                 const struct annotated_sample *sample, struct size size, struct error *err)
{
    objects->points = annotations->header.keypoints;
    if (block_alloc(&objects->memory, sample->objects * object_size(objects), err) < 0)
        return -1;
    objects->count = sample->objects;
    for (uint32_t i = 0; i < objects->count; i++) {
        uint64_t number = sample->first_object + i;
        const float *box = annotations->objects[number].box;
        const float *point = annotations->keypoints + number * objects->points * 3;
        struct object *object = object_at(objects, i);
        *object = (struct object){.box = box_of_size(size), .area_scale = 1, .place = i};
        if (annotations->header.targets & TARGET_BOXES)
            object->box = (struct box){box[0], box[1], box[2], box[3]};
        for (size_t k = 0; k < objects->points; k++, point += 3)
            object->points[k] = (struct keypoint){point[0], point[1], point[2], point[2] != 0};
    }
    return 0;
}

/* Both libraries flip a box about the image's middle, and a keypoint half a pixel before it: that
 * is the `inset` of 1. */
static struct point move_point(const struct motion *motion, struct point point, double inset)
{
    struct size from = motion->from, to = motion->to;
    switch (motion->kind) {
    case MOTION_CROP:
        return (struct point){point.x - motion->area.x, point.y - motion->area.y};
    case MOTION_PAD:
        return (struct point){point.x + motion->area.x, point.y + motion->area.y};
    case MOTION_FLIP_ACROSS:
        return (struct point){from.width - inset - point.x, point.y};
    case MOTION_FLIP_DOWN:
        return (struct point){point.x, from.height - inset - point.y};
    case MOTION_TRANSPOSE:
        return (struct point){point.y, point.x};
    case MOTION_RESIZE:
        return (struct point){point.x * to.width / from.width, point.y * to.height / from.height};
    case MOTION_WARP:
        return motion->warp.move_point(motion->warp.context, point);
    default:
        return point;
    }
}

static struct box box_between(struct point a, struct point b)
{
    return (struct box){MIN(a.x, b.x), MIN(a.y, b.y), MAX(a.x, b.x), MAX(a.y, b.y)};
}

static struct point corner_of(struct box box, int i)
{
    return (struct point){i & 1 ? box.right : box.left, i & 2 ? box.bottom : box.top};
}

static void scale_area(struct object *object, double area)
{
    double ratio = area / box_area(object->box);
    if (ratio >= 0 && isfinite(ratio))
        object->area_scale *= ratio;
}

/* A turned box grows and its object does not, so the area is that between the moved corners, unless
 * the warp has lost one of them. */
static double warped_area(const struct motion *motion, struct box box, struct box moved)
{
    struct point at[4];
    for (int i = 0; i < 4; i++) {
        at[i] = move_point(motion, corner_of(box, i), 0);
        if (at[i].x < moved.left - 1 || at[i].y < moved.top - 1)
            return box_area(moved);
    }
    double cross =
        (at[3].x - at[0].x) * (at[2].y - at[1].y) - (at[3].y - at[0].y) * (at[2].x - at[1].x);
    return fabs(cross) / 2;
}

static void move_box(struct object *object, const struct motion *motion)
{
    struct box box = object->box, moved;
    if (motion->kind == MOTION_WARP)
        moved = motion->warp.move_box(motion->warp.context, box);
    else
        moved = box_between(move_point(motion, corner_of(box, 0), 0),
                            move_point(motion, corner_of(box, 3), 0));
    scale_area(object,
               motion->kind == MOTION_WARP ? warped_area(motion, box, moved) : box_area(moved));
    object->box = moved;
}

static void move_object(struct object *object, size_t points, const struct motion *motion)
{
    move_box(object, motion);
    for (struct keypoint *point = object->points; point < object->points + points; point++) {
        if (!point->labelled)
            continue;
        struct point moved = move_point(motion, (struct point){point->x, point->y}, 1);
        if (isnan(moved.x)) {
            point->visibility = 0;
            continue;
        }
        point->x = moved.x;
        point->y = moved.y;
    }
}

static struct box box_with(struct box box, struct point at)
{
    return (struct box){MIN(box.left, at.x), MIN(box.top, at.y), MAX(box.right, at.x),
                        MAX(box.bottom, at.y)};
}

/* The part of the endless reflected image that Albumentations looks for objects in. For a warp,
 * that is what would cover the image both where it was and where it goes. */
static struct box find_shown(const struct motion *motion)
{
    struct box whole = box_of_size(motion->from), shown = whole;
    struct box covered = motion->kind == MOTION_WARP ? whole : box_of_size(motion->to);
    struct point at[4];
    for (int i = 0; i < 4; i++)
        covered = box_with(covered, at[i] = move_point(motion, corner_of(whole, i), 0));
    struct point u = {at[1].x - at[0].x, at[1].y - at[0].y};
    struct point v = {at[2].x - at[0].x, at[2].y - at[0].y};
    double determinant = u.x * v.y - u.y * v.x;
    for (int i = 0; i < 4 && determinant != 0; i++) {
        double x = corner_of(covered, i).x - at[0].x, y = corner_of(covered, i).y - at[0].y;
        shown = box_with(shown, (struct point){(x * v.y - y * v.x) / determinant * whole.right,
                                               (y * u.x - x * u.y) / determinant * whole.bottom});
    }
    return shown;
}

static double reflect(double at, int tile, int side)
{
    return (double)tile * side + (tile % 2 ? side - at : at);
}

static void move_to_tile(struct object *object, size_t points, int x, int y, struct size size)
{
    struct box box = object->box;
    object->box = box_between(
        (struct point){reflect(box.left, x, size.width), reflect(box.top, y, size.height)},
        (struct point){reflect(box.right, x, size.width), reflect(box.bottom, y, size.height)});
    for (struct keypoint *point = object->points; point < object->points + points; point++) {
        point->x = point->labelled ? reflect(point->x, x, size.width) : point->x;
        point->y = point->labelled ? reflect(point->y, y, size.height) : point->y;
    }
}

static int mirror(struct objects *objects, const struct motion *motion, struct error *err)
{
    struct size size = motion->from;
    struct box shown = find_shown(motion);
    struct box tiles = {floor(shown.left / size.width), floor(shown.top / size.height),
                        ceil(shown.right / size.width), ceil(shown.bottom / size.height)};
    if (!(box_area(tiles) * (double)objects->count <= MAX_OBJECTS))
        return error_set(err, ERROR_SAMPLE, "with their reflections it has over %d objects",
                         MAX_OBJECTS);
    struct objects all = {.memory.budget = objects->memory.budget, .points = objects->points};
    if (block_alloc(&all.memory, (size_t)box_area(tiles) * objects->count * object_size(&all),
                    err) < 0)
        return -1;
    for (int y = (int)tiles.top; y < (int)tiles.bottom; y++) {
        for (int x = (int)tiles.left; x < (int)tiles.right; x++) {
            EACH_OBJECT (object, objects) {
                struct object *copy = object_at(&all, all.count++);
                move_to_tile(memcpy(copy, object, object_size(&all)), all.points, x, y, size);
            }
        }
    }
    block_move(&objects->memory, &all.memory);
    objects->count = all.count;
    return 0;
}

static bool mirrors(const struct motion *motion)
{
    if (motion->kind == MOTION_WARP)
        return motion->warp.mirrors_objects;
    return motion->kind == MOTION_PAD && motion->library == LIBRARY_ALBUMENTATIONS &&
           (motion->pad_mode == PAD_REFLECT || motion->pad_mode == PAD_SYMMETRIC);
}

static bool lies_within(const struct keypoint *at, struct size size)
{
    return at->x >= 0 && at->x < size.width && at->y >= 0 && at->y < size.height;
}

static bool shows(const struct object *object, size_t points, struct size size)
{
    for (size_t k = 0; k < points; k++)
        if (object->points[k].visibility != 0 && lies_within(&object->points[k], size))
            return true;
    return box_area(box_clip(object->box, box_of_size(size))) > 0;
}

int objects_follow(struct objects *objects, const struct motion *motion, struct error *err)
{
    bool repeats = objects->count > 0 && mirrors(motion);
    if (repeats && mirror(objects, motion, err) < 0)
        return -1;
    EACH_OBJECT (object, objects) {
        move_object(object, objects->points, motion);
        object->dropped = repeats && !shows(object, objects->points, motion->to);
    }
    objects_sweep(objects);
    return 0;
}

void objects_shift(struct objects *objects, int across, int down)
{
    struct motion shift = {.kind = MOTION_PAD, .area = {.x = across, .y = down}};
    EACH_OBJECT (object, objects)
        move_object(object, objects->points, &shift);
}

void object_shrink(struct object *object, struct box part)
{
    scale_area(object, box_area(part));
    object->box = part;
}

void objects_clip(struct objects *objects, struct size size)
{
    EACH_OBJECT (object, objects)
        object_shrink(object, box_clip(object->box, box_of_size(size)));
}

void objects_hide_outside(struct objects *objects, struct size size)
{
    EACH_OBJECT (object, objects)
        for (struct keypoint *at = object->points; at < object->points + objects->points; at++)
            if (!lies_within(at, size))
                at->visibility = 0;
}

void objects_sweep(struct objects *objects)
{
    size_t kept = 0;
    EACH_OBJECT (object, objects)
        if (!object->dropped)
            memmove(object_at(objects, kept++), object, object_size(objects));
    objects->count = kept;
}
