/* Makes a sample's masks once the steps have run, by looking each pixel up along the trail. */
#pragma once

#include "daemon/pipeline/source.h"
#include "daemon/targets/targets.h"

/* Writes [objects, height, width]. New pixels belong to no object. */
int masks_of_objects(const struct targets *targets, struct arena *arena, uint8_t *out,
                     struct error *err);

/* Writes [height, width]. */
int mask_of_classes(const struct targets *targets, const struct source *source,
                    struct worker *worker, int64_t *out, struct error *err);
