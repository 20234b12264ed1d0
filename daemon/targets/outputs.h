/* The tensors that annotations add to a batch, as proto/annotations.h lists them. */
#pragma once

#include "daemon/pipeline/outputs.h"
#include "proto/annotations.h"

/* Each is an output's number, if the annotations have that target. */
struct target_outputs {
    unsigned counts, objects, boxes, area_scales, keypoints, masks, mask;
};

/* Before the steps are planned, since some look for the boxes. */
int target_outputs_add_objects(struct target_outputs *numbers, struct outputs *outputs,
                               const struct annotations *annotations, struct error *err);

/* After them. They take their size and form from the output of the images. */
int target_outputs_add_masks(struct target_outputs *numbers, struct outputs *outputs,
                             const struct annotations *annotations, unsigned images,
                             struct error *err);
