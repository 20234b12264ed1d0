/* One sample's objects, each with its box and keypoints, as the steps move them. */
#pragma once

#include <stdbool.h>

#include "daemon/pipeline/motion.h"
#include "daemon/targets/block.h"
#include "proto/annotations.h"

struct keypoint {
    double x, y;
    float visibility;
    bool labelled; /* if not, it stays where it is */
};

struct object {
    struct box box;    /* the whole image, if the dataset has none */
    double area_scale; /* what the steps have multiplied its area by */
    uint32_t place;    /* among the sample's annotations */
    bool dropped;      /* until objects_sweep() */
    struct keypoint points[];
};

struct objects {
    struct block memory;
    size_t count, points; /* keypoints of each */
};

static inline size_t object_size(const struct objects *objects)
{
    return sizeof(struct object) + objects->points * sizeof(struct keypoint);
}

static inline struct object *object_at(const struct objects *objects, size_t i)
{
    return (struct object *)((char *)objects->memory.data + i * object_size(objects));
}

// NOLINTBEGIN(bugprone-macro-parentheses): a declarator cannot have them
#define EACH_OBJECT(object, objects)                       \
    for (struct object *object = object_at(objects, 0);    \
         (object) != object_at(objects, (objects)->count); \
         (object) = (struct object *)((char *)(object) + object_size(objects)))
// NOLINTEND(bugprone-macro-parentheses)

static inline double box_area(struct box box)
{
    return (box.right - box.left) * (box.bottom - box.top);
}

static inline struct box box_of_size(struct size size)
{
    return (struct box){0, 0, size.width, size.height};
}

/* The part of `box` within `bounds`, which may have no width or height. */
struct box box_clip(struct box box, struct box bounds);

/* The sample's range has been checked. `objects` is empty and has its budget. */
int objects_load(struct objects *objects, const struct annotations *annotations,
                 const struct annotated_sample *sample, struct size size, struct error *err);

/* Nothing is clipped. Where Albumentations reflects the image, it repeats the objects. */
int objects_follow(struct objects *objects, const struct motion *motion, struct error *err);

void objects_shift(struct objects *objects, int across, int down);

/* Gives an object a box that is a part of the one that it has. */
void object_shrink(struct object *object, struct box part);

void objects_clip(struct objects *objects, struct size size);

/* Makes the keypoints outside the image invisible. */
void objects_hide_outside(struct objects *objects, struct size size);

/* Removes those that are dropped. */
void objects_sweep(struct objects *objects);
