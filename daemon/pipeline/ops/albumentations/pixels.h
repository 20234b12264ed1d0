/* What Albumentations' operations that move no pixel share. */
#pragma once

#include "daemon/pipeline/ops/color/adjust.h"
#include "kernels/spaces/dsp.h"
#include "proto/ops/albumentations_pixels.pb-c.h"

/* op_range() from a message's field into the member of the same name. */
#define READ_RANGE(op, given, field, least, most, err) \
    op_range((op)->field, #field, (given)->field, (given)->n_##field, least, most, err)

/* op_range() for whole numbers. */
int read_whole_range(int range[2], const char *name, const int32_t *values, size_t count, int least,
                     int most, struct error *err);

static inline double draw_within(struct draws *draws, const double range[2])
{
    return draw_uniform(draws, range[0], range[1]);
}

static inline size_t area_of(const struct planes *pixels)
{
    return (size_t)pixels->width * pixels->height;
}

/* Copies the first of three packed planes to those that were not worked on. */
void repeat_first_plane(const struct planes *pixels, int planes_done);

/* level * factor + offset in float32, clamped and cut to a whole level. */
int adjust_linearly(const struct adjuster *adjuster, struct canvas *canvas, double factor,
                    double offset, struct error *err);
