/* One sample's boxes, keypoints and masks on their way through the steps, by the rules of each
 * step's library. Only the sample's worker uses them. */
#pragma once

#include "daemon/pipeline/ops/op.h"
#include "daemon/targets/filters.h"
#include "daemon/targets/trail.h"

enum box_format {
    BOX_CORNERS,
    BOX_CORNER_AND_SIZE,
    BOX_MIDDLE_AND_SIZE,
};

struct targets {
    struct follower follower;
    const struct annotations *annotations;
    const struct annotated_sample *sample;
    struct size original, size;
    struct objects objects;
    struct trail trail; /* if there are masks */
    struct holes holes; /* of the step that is running */
    struct error error; /* ERROR_NONE, or why they are no longer followed */

    /* Steps may set these. */
    struct box_rules box_rules;
    struct keypoint_rules keypoint_rules;
    enum box_format format;    /* that boxes are delivered in */
    bool relative;             /* and as shares of the image's sides */
    bool step_only_sets_rules; /* so they do not apply at its end */

    bool albumentations; /* one of its steps has run */
    bool has_rules;      /* that a step set: then they apply after any step, even a skipped one */
};

/* The image of sample `index` has this size. Clear the targets either way. */
int targets_begin(struct targets *targets, const struct annotations *annotations, uint64_t index,
                  struct size size, struct budget *budget, struct error *err);

/* After the last step. Fails if they could not follow one. */
int targets_end(struct targets *targets, struct error *err);
void targets_clear(struct targets *targets);

static inline bool targets_have(const struct targets *targets, unsigned kinds)
{
    return targets->annotations->header.targets & kinds;
}

/* For a step. NULL if the canvas has none. */
static inline struct targets *canvas_targets(const struct canvas *canvas)
{
    return canvas->follower ? CONTAINER_OF(canvas->follower, struct targets, follower) : NULL;
}

/* For a step that means nothing without boxes. */
int outlook_require_boxes(const struct outlook *outlook, struct error *err);
