/* The part that a RandomResizedCrop takes, of random area and shape. Each of up to ten attempts
 * draws the area and the ratio; the first that fits then draws the top and the left. */
#pragma once

#include "daemon/pipeline/ops/op.h"

struct random_area {
    double scale[2], ratio[2], log_ratio[2];
};

/* A range with no values takes its default. */
int random_area_init(struct random_area *crop, const double *scale, size_t scale_count,
                     const double *ratio, size_t ratio_count, struct error *err);

struct rect random_area_draw(const struct random_area *crop, struct size in, struct draws *draws);
