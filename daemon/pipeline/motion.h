/* What a step did to the geometry, for the boxes, keypoints and masks that follow the image.
 *
 * Coordinates are continuous: pixel (i, j) covers [i, i + 1) x [j, j + 1). */
#pragma once

#include "kernels/pad.h"

struct size {
    int width, height;
};

struct point {
    double x, y;
};

struct box {
    double left, top, right, bottom;
};

/* Whose rules the step has: each library moves targets a little differently. */
enum library {
    LIBRARY_TORCHVISION,
    LIBRARY_ALBUMENTATIONS,
};

enum motion_kind {
    MOTION_CROP, /* to `area` */
    MOTION_FLIP_ACROSS,
    MOTION_FLIP_DOWN,
    MOTION_TRANSPOSE,
    MOTION_RESIZE,
    MOTION_PAD,  /* the image now lies at `area`, with `pad_mode` around it */
    MOTION_WARP, /* as `warp` says */
    MOTION_HOLE, /* `area` was blanked out, and nothing moved */
};

struct warp {
    const void *context;
    /* Where the step's library puts a keypoint, or NaN if it loses it. */
    struct point (*move_point)(const void *context, struct point point);
    /* And a box, before it is clipped. */
    struct box (*move_box)(const void *context, struct box box);
    /* For each pixel of row `y` of a mask, the place y * from.width + x of the pixel that it takes,
     * or -1 for the fill. */
    void (*find_sources)(const void *context, int y, int32_t *sources);
    /* It is affine, and its library repeats boxes and keypoints in the image's reflections. */
    bool mirrors_objects;
};

struct motion {
    enum motion_kind kind;
    enum library library; /* canvas_moved() sets it */
    struct size from, to;
    struct rect area;
    enum pad_mode pad_mode;
    struct warp warp; /* valid during the call only */
    /* Whether the step was given a value for the new parts of masks. If not they get the dataset's
     * ignore value, except that a hole leaves them alone. */
    bool fills_masks;
    int mask_fill;
};

/* It keeps any failure to itself, until it is asked for the targets. */
struct follower {
    void (*follow)(struct follower *follower, const struct motion *motion);
    void (*end_step)(struct follower *follower, enum library library);
};
