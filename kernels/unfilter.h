/* Undoes the filters of PNG's rows. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum row_filter {
    FILTER_NONE,
    FILTER_SUB,
    FILTER_UP,
    FILTER_AVERAGE,
    FILTER_PAETH,
    ROW_FILTERS,
};

/* In place, for the first `pixels` of a row. `step` is a pixel's bytes, from 1 to 8. */
void unfilter_row(enum row_filter filter, uint8_t *restrict row, const uint8_t *restrict above,
                  size_t pixels, unsigned step);
