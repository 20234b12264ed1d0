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

/* The plain form of dsp.unfilter_row. */
void unfilter_row_c(enum row_filter filter, uint8_t *restrict row, const uint8_t *restrict above,
                    size_t pixels, unsigned step);
