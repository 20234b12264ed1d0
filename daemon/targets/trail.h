/* Where each pixel of a transformed mask comes from. Following this in place of the masks costs a
 * step no more than the image's sides, unless it warps, and the same for any number of masks. */
#pragma once

#include <stdbool.h>

#include "daemon/pipeline/motion.h"
#include "daemon/targets/block.h"

#define MAX_FILLS 64

/* A source is the place y * width + x of an original pixel, or if negative stands for
 * fills[-1 - source]. So of two fills, the later has the lower source. */
struct trail {
    struct size size;
    /* int32. A pixel's source is the sum of its column's and its row's, unless one is a fill. */
    struct block columns, rows;
    struct block
        table; /* int32. If there is one, that sum is a place in it, and it has the source */
    int64_t ignore, fills[MAX_FILLS];
    int fill_count;
};

/* Clear the trail either way. */
int trail_init(struct trail *trail, struct size size, int64_t ignore, struct budget *budget,
               struct error *err);
void trail_clear(struct trail *trail);

int trail_follow(struct trail *trail, const struct motion *motion, struct error *err);

/* The sources of row `y`. */
void trail_row(const struct trail *trail, int y, int32_t *sources);

/* Whether they are those of the row above. */
static inline bool trail_row_repeats(const struct trail *trail, int y)
{
    const int32_t *rows = trail->rows.data;
    return y > 0 && rows[y] == rows[y - 1];
}
