/* What an operation is to the plan. Each lives in a file of its own that declares, checks and runs
 * it, and has a line in OPERATIONS below. */
#pragma once

#include "daemon/pipeline/canvas.h"
#include "kernels/random.h"
#include "proto/wire.h"

/* What is known of every sample after the steps so far. */
struct outlook {
    struct size size; /* 0 x 0 if it depends on the file */
    bool gray;        /* it has one channel, not three */
    bool normalized;
    float table[3][256]; /* the value of each level */
};

struct op_type {
    const char *name;  /* as users write it */
    size_t size;       /* of the checked parameters */
    bool random;       /* it has an ordinal among the random steps */
    bool keeps_levels; /* it only moves pixels or changes the table, so it may follow Normalize */

    /* Checks `message`, the operation's own from stoker.proto, and fills the zeroed `op`. */
    int (*prepare)(void *op, const void *message, struct outlook *outlook, struct error *err);
    /* On any worker. May be NULL. */
    int (*apply)(const void *op, struct canvas *canvas, struct draws *draws, struct error *err);
};

/* By the names of Operation's fields. */
#define OPERATIONS(X)         \
    X(resize)                 \
    X(center_crop)            \
    X(random_crop)            \
    X(random_resized_crop)    \
    X(random_horizontal_flip) \
    X(random_vertical_flip)   \
    X(normalize)

#define DECLARE_OPERATION(name) extern const struct op_type name##_op;
OPERATIONS(DECLARE_OPERATION)

/* Checks of parameters that several operations share. */
int op_size(const int32_t *values, size_t count, struct size *size, struct error *err);
struct resampling op_resampling(Pb__Interpolation interpolation, Pb__Pillow pillow);
int op_channel_count(const char *name, size_t count, const struct outlook *outlook,
                     struct error *err);
