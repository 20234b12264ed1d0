/* What the inverse DCTs for AVX2 and AVX-512 share. */
#pragma once

#include <stdint.h>

/* Helpers rely on being inlined and unrolled, which turns their tables into constants. */
#define UNROLLED static inline __attribute__((always_inline))

/* For each coefficient, row by row, its place in the file's order. */
static const uint8_t place[8][8] = {
    {0, 1, 5, 6, 14, 15, 27, 28},     {2, 4, 7, 13, 16, 26, 29, 42},
    {3, 8, 12, 17, 25, 30, 41, 43},   {9, 11, 18, 24, 31, 40, 44, 53},
    {10, 19, 23, 32, 39, 45, 52, 54}, {20, 22, 33, 38, 46, 51, 55, 60},
    {21, 34, 37, 47, 50, 56, 59, 61}, {35, 36, 48, 49, 57, 58, 62, 63},
};

/* By output, the factors of inputs 1, 3, 5 and 7. */
static const int16_t odd_factors[4][4] = {{11363, 9633, 6437, 2260},
                                          {9633, -2259, -11362, -6436},
                                          {6437, -11362, 2261, 9633},
                                          {2260, -6436, 9633, -11363}};
