/* OpenCV's 8-bit L*a*b*, for sRGB under D65. Both ways are integer arithmetic between tables. */
#pragma once

#include "kernels/spaces/arithmetic.h"

enum {
    LAB_LINEAR_ONE = 255 * 8, /* white in linear light, on the way in */
    LAB_MATRIX_BITS = 12,
    LAB_ROOT_BITS = 15,
    LAB_BACK_BITS = 14, /* of all fractions on the way back */
    LAB_BACK_LEVELS = 4096,

    LAB_L_SCALE = (116 * 255 + 50) / 100,
    LAB_L_OFFSET = (16 * 255 * (1 << LAB_ROOT_BITS) + 50) / 100,
    LAB_KNEE = 3390, /* 6/29, below which the cube gives way to a line */
    LAB_LINE_OFFSET = (1 << LAB_BACK_BITS) * 16 / 116 * 108 / 841,
};

/* A table of narrow entries has spare ones, since vectors fetch 32 bits for each. */
struct lab_tables {
    int32_t to_xyz[3][3], from_xyz[3][3];
    uint16_t linear[256 + 1];
    uint16_t root[LAB_LINEAR_ONE + 2];
    uint16_t lightness[256][2]; /* Y and its root */
    uint8_t level[LAB_BACK_LEVELS + 3];
};

void lab_tables_init(struct lab_tables *tables);

static inline int lab_dot(const int32_t weights[3], const int values[3])
{
    return weights[0] * values[0] + weights[1] * values[1] + weights[2] * values[2];
}

static inline void pixel_to_lab(int pixel[3], const struct lab_tables *tables)
{
    int linear[3], roots[3];
    for (int c = 0; c < 3; c++)
        linear[c] = tables->linear[pixel[c]];
    for (int c = 0; c < 3; c++)
        roots[c] = tables->root[descale(lab_dot(tables->to_xyz[c], linear), LAB_MATRIX_BITS)];
    pixel[0] = descale(LAB_L_SCALE * roots[1] - LAB_L_OFFSET, LAB_ROOT_BITS);
    pixel[1] = 128 + descale(500 * (roots[0] - roots[1]), LAB_ROOT_BITS);
    pixel[2] = 128 + descale(200 * (roots[1] - roots[2]), LAB_ROOT_BITS);
}

/* (a - 128) / 500 and (b - 128) / 200, for integers and for vectors of them. */
#define LAB_A_FRACTION(a) ((((a)*268435 + 128) >> 13) - 4194)
#define LAB_B_FRACTION(b) ((((b)*41943 + 16) >> 9) - 10484)

static inline int lab_cube(int root)
{
    if (root <= LAB_KNEE)
        return root * 108 / 841 - LAB_LINE_OFFSET;
    return (root * root >> LAB_BACK_BITS) * root >> LAB_BACK_BITS;
}

static inline void pixel_from_lab(int pixel[3], const struct lab_tables *tables)
{
    const uint16_t *y = tables->lightness[pixel[0]];
    int xyz[3] = {lab_cube(y[1] + LAB_A_FRACTION(pixel[1])), y[0],
                  lab_cube(y[1] - LAB_B_FRACTION(pixel[2]))};
    for (int c = 0; c < 3; c++) {
        int linear = descale(lab_dot(tables->from_xyz[c], xyz), LAB_BACK_BITS);
        pixel[c] = tables->level[within(linear, 0, LAB_BACK_LEVELS - 1)];
    }
}
