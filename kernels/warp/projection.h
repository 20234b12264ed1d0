/* The maps that torchvision and Pillow make of a warp's parameters. Each leads from the output back
 * to the input. Angles are in degrees, and pairs are (x, y). */
#pragma once

#include "kernels/warp/arithmetic.h"

struct affinity {
    double center[2], angle, translate[2], scale, shear[2];
};

/* torchvision's affine(), which turns clockwise. */
struct projection projection_of_affinity(const struct affinity *affinity);

/* Pillow's Image.rotate(), which turns the other way. */
struct projection projection_of_rotation(double angle, const double center[2]);

/* The one that takes four points to four others, with coefficients rounded to float32. Returns
 * false if there is none. */
bool projection_through(struct projection *projection, const double from[4][2],
                        const double to[4][2]);

struct projection projection_inverse(const struct projection *projection);

/* The least and greatest coordinates that the corners of a box go to, in the order of `box`: left,
 * top, right and bottom. */
void project_box(const struct projection *projection, double box[4]);
