/* Draws COCO's polygons and run lengths, pixel for pixel as pycocotools does. */
#pragma once

#include <stdbool.h>

#include "daemon/pipeline/motion.h"
#include "daemon/system/arena.h"
#include "proto/annotations.h"

#define CLASSES_MEET (MAX_CLASS + 1)

/* A mask as the image is before any step. */
struct stencil {
    struct size size;
    uint16_t *values;
};

struct pen {
    const struct annotations *annotations;
    struct arena *arena;
    struct stencil stencil;
    uint16_t ink;
    bool paints; /* the ink is a class, and gives CLASSES_MEET on another; else it is bits to set */
    uint64_t work; /* so far, which is limited */
};

int pen_draw(struct pen *pen, const struct annotated_object *object, struct error *err);
