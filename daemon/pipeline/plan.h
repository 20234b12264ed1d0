/* A stream's transform and output format, checked once when it opens. Immutable afterwards, so any
 * worker may use it. */
#pragma once

#include "daemon/pipeline/ops/op.h"

#define MAX_STEPS 256

struct step {
    const struct op_type *type;
    void *op;
};

struct plan {
    struct step *steps;
    size_t step_count;
    struct size size; /* of every sample, or 0 x 0 if it depends on the file */
    Pb__Dtype dtype;
    struct decode_options decoding;
    struct store store;
    bool ragged;
    bool reduce; /* decode="fast" */
};

/* Refuses, by name, whatever in `open` this daemon does not know. Clear the plan either way. */
int plan_init(struct plan *plan, const Pb__OpenStream *open, struct error *err);
void plan_clear(struct plan *plan);

/* Refuses a field or value that this daemon does not know, in any message. */
int plan_check_known(const ProtobufCMessage *message, struct error *err);

/* Runs the steps. Of `draws`, the seed, epoch and position count. */
int plan_apply(const struct plan *plan, struct canvas *canvas, struct draws draws,
               struct error *err);

static inline uint64_t plan_sample_bytes(const struct plan *plan, struct size size)
{
    return (uint64_t)size.width * size.height * store_channels(&plan->store) *
           pixel_size(plan->store.type);
}
