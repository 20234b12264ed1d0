/* Steps that have been checked, ready to run one after the other or one alone. The loop thread
 * prepares them, and after that any worker may apply them. */
#pragma once

#include "daemon/pipeline/ops/op.h"

#define MAX_STEPS 1024 /* in a plan, at any depth, and counted in each view that they run in */

struct step {
    const struct op_type *type;
    void *op;
    uint16_t stream; /* its ordinal among the random steps */
    enum library library;
    bool early; /* it and all steps before it give the same levels at every visit */
    bool mixes; /* or holds a step that does, so that its draws are the batch's */
};

struct sequence {
    struct step *steps;
    size_t count;
};

/* Clear the sequence whether or not this succeeds. */
int sequence_prepare(struct sequence *sequence, Pb__Operation *const *operations, size_t count,
                     struct outlook *outlook, struct error *err);

/* The same for steps of which any one runs, or with `or_none` perhaps none. */
int sequence_prepare_choices(struct sequence *sequence, Pb__Operation *const *operations,
                             size_t count, bool or_none, struct outlook *outlook,
                             struct error *err);

/* The same for steps of which any number run, in any order. */
int sequence_prepare_unordered(struct sequence *sequence, Pb__Operation *const *operations,
                               size_t count, struct outlook *outlook, struct error *err);

void sequence_clear(struct sequence *sequence);

/* Returns 1, and fills `fan`, if the operation makes several views; else 0. */
int step_count_views(const Pb__Operation *operation, struct fan *fan, struct error *err);

/* Of `draws`, the seed, epoch and position count. */
int step_apply(const struct step *step, struct canvas *canvas, const struct draws *draws,
               struct error *err);
int sequence_apply(const struct sequence *sequence, struct canvas *canvas,
                   const struct draws *draws, struct error *err);
