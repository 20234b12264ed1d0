/* What the AVX2 and AVX-512 stores share. */
#pragma once

#include "kernels/x86/dsp.h"

/* Pixels per step. Narrower rows are left to plain C. */
#define STORE_STEP 16

/* The last step overlaps the one before, so that it ends with the row. */
#define FOR_EACH_STEP(x, width)                                                  \
    for (ptrdiff_t next = 0, last = (width)-STORE_STEP, (x) = 0; next < (width); \
         next += STORE_STEP, (x) = next < last ? next : last)

/* The constants that a loop is compiled for. */
struct variant {
    enum pixel_type type;
    enum store_form form;
    bool stream; /* bypass the cache */
};

/* Whether to store a row without first reading its cache lines. That pays only on whole lines. */
static inline bool store_can_stream(const struct store *store, int width, const void *out,
                                    size_t plane_size)
{
    size_t planes_apart = store->layout == LAYOUT_NCHW ? plane_size : 0;
    return store->shared &&
           ((uintptr_t)out | planes_apart | width * pixel_size(store->type)) % 64 == 0;
}
