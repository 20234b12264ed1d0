/* Loops that need no table of kernels: compilers vectorise them, or few recipes have them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Each leaves in the first plane a grey that is rounded down. */
void gray_by_midrange(uint8_t *const rgb[3], size_t count);
void gray_by_mean(uint8_t *const rgb[3], size_t count);
void gray_by_greatest(uint8_t *const rgb[3], size_t count);

/* Turns blurred levels into level + alpha * (level - blurred), for an alpha of 0 to 1. The
 * difference is taken modulo 256, as Albumentations takes it. */
void add_wrapped_detail(const uint8_t *levels, uint8_t *blurred, size_t count, double alpha);

/* Where a value of a line that is enlarged bilinearly comes from. */
struct between {
    int first, second;
    float onward; /* the second's weight */
};

struct between enlarged_from(int at, int small_size, int size);

/* Makes one row of an enlarged field of floats, `small_width` wide. `line` holds such a row. */
void enlarge_row(const float *field, int small_width, struct between row,
                 const struct between *columns, float *line, float *out, int width);
