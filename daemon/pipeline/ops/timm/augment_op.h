/* timm's AugmentOp, which its policies choose from. */
#pragma once

#include "daemon/pipeline/ops/color/adjust.h"
#include "daemon/pipeline/ops/color/blur.h"
#include "daemon/pipeline/ops/warp/warper.h"
#include "proto/ops/timm_policies.pb-c.h"

#define MAX_AUGMENT_OPS 256 /* in one list */
#define MAX_FILTERS 4

struct augment_op {
    Timm__AugmentOp__Name name;
    double p, magnitude, deviation, most;
    bool uniform;
    double shift_pixels, shift_share;
    struct adjuster adjuster;
    struct blurrer blurrer;
    struct warper warpers[MAX_FILTERS];
    size_t filters;
};

struct augment_ops {
    struct augment_op *of; /* to be freed, whether or not the list could be prepared */
    size_t count;
};

int augment_ops_prepare(struct augment_ops *ops, Timm__AugmentOp *const *given, size_t count,
                        struct outlook *outlook, struct error *err);

/* Draws its chance. If it runs, it draws its magnitude unless that is fixed, then a chance of 0.5
 * that negates whatever has a sign, and last a warp's filter or GaussianBlurRand's radius. */
int augment_op_apply(const struct augment_op *op, struct canvas *canvas, struct draws *draws,
                     struct error *err);
