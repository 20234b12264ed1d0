/* The float32 stage of a canvas. After Normalize a sample stays levels and a table for as long as
 * it can: it turns to values only when a step has to write one. Crops and flips then go on changing
 * the description alone, and the store rounds once. */
#pragma once

#include "daemon/pipeline/ops/op.h"
#include "kernels/values/values.h"

/* How a step gets at the values. */
struct float_stage {
    struct values_dsp dsp;
    struct store expand; /* levels to float32 planes, by the table at that step */
};

void float_stage_init(struct float_stage *stage, const struct outlook *outlook);

/* For a step that may call canvas_values(). */
void float_stage_prepare(struct float_stage *stage, struct outlook *outlook);

/* The image, to be changed in place: one packed plane, or three one after the other. */
int canvas_values(struct canvas *canvas, const struct float_stage *stage, float **values,
                  struct error *err);

/* What canvas_store() does once the canvas has values. */
int canvas_store_values(struct canvas *canvas, const struct store *store, void *out,
                        struct error *err);
