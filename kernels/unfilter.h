/* Undoes the filters of PNG's rows. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum row_filter {
    ROW_FILTER_NONE,
    ROW_FILTER_SUB,
    ROW_FILTER_UP,
    ROW_FILTER_AVERAGE,
    ROW_FILTER_PAETH,
    ROW_FILTERS,
};

/* The plain form of dsp.unfilter_row. */
void unfilter_row_c(enum row_filter filter, uint8_t *restrict row, const uint8_t *restrict above,
                    size_t pixels, unsigned step);
