#include "kernels/warp/projection.h"

#include <string.h>

#include "kernels/portable_math.h"

#define UNKNOWNS 8

static double radians(double degrees)
{
    return degrees * (M_PI / 180);
}

struct projection projection_of_affinity(const struct affinity *affinity)
{
    double turn = radians(affinity->angle), scale = affinity->scale;
    double lean = radians(affinity->shear[0]), tilt = radians(affinity->shear[1]);
    double slope = portable_sin(lean) / portable_cos(lean);
    /* Going forward, a step to the right becomes (a, c) and one down (b, d). */
    double a = portable_cos(turn - tilt) / portable_cos(tilt);
    double c = portable_sin(turn - tilt) / portable_cos(tilt);
    double b = -(a * slope + portable_sin(turn)), d = portable_cos(turn) - c * slope;
    struct projection back = {{d / scale, -b / scale, 0, -c / scale, a / scale}};
    double x = affinity->center[0] + affinity->translate[0];
    double y = affinity->center[1] + affinity->translate[1];
    back.m[2] = affinity->center[0] - back.m[0] * x - back.m[1] * y;
    back.m[5] = affinity->center[1] - back.m[3] * x - back.m[4] * y;
    return back;
}

/* Pillow's way to make right angles exact. */
static double to_15_places(double value)
{
    return rint(value * 1e15) / 1e15;
}

struct projection projection_of_rotation(double angle, const double center[2])
{
    double reduced = fmod(angle, 360), turn = radians(reduced < 0 ? reduced + 360 : reduced);
    double cosine = to_15_places(portable_cos(turn)), sine = to_15_places(portable_sin(turn));
    struct projection back = {{cosine, -sine, 0, sine, cosine}};
    double x = -center[0], y = -center[1];
    project_point(&back, &x, &y);
    back.m[2] = x + center[0];
    back.m[5] = y + center[1];
    return back;
}

/* One column of Gauss and Jordan's elimination. The last column holds the right-hand sides. */
static bool eliminate(double rows[UNKNOWNS][UNKNOWNS + 1], int column)
{
    int best = column;
    for (int i = column + 1; i < UNKNOWNS; i++)
        if (fabs(rows[i][column]) > fabs(rows[best][column]))
            best = i;
    double pivot[UNKNOWNS + 1];
    memcpy(pivot, rows[best], sizeof(pivot));
    if (fabs(pivot[column]) < 1e-9)
        return false;
    memmove(rows[best], rows[column], sizeof(pivot));
    for (int i = 0; i < UNKNOWNS; i++) {
        double share = rows[i][column] / pivot[column];
        for (int j = 0; j <= UNKNOWNS; j++)
            rows[i][j] = i == column ? pivot[j] : rows[i][j] - share * pivot[j];
    }
    return true;
}

bool projection_through(struct projection *projection, const double from[4][2],
                        const double to[4][2])
{
    double rows[UNKNOWNS][UNKNOWNS + 1] = {0};
    for (int i = 0; i < UNKNOWNS; i++) {
        const double *point = from[i / 2], goal = to[i / 2][i % 2];
        memcpy(rows[i] + i % 2 * 3, (double[]){point[0], point[1], 1}, 3 * sizeof(double));
        rows[i][6] = -goal * point[0];
        rows[i][7] = -goal * point[1];
        rows[i][UNKNOWNS] = goal;
    }
    for (int column = 0; column < UNKNOWNS; column++)
        if (!eliminate(rows, column))
            return false;
    for (int i = 0; i < UNKNOWNS; i++)
        projection->m[i] = (float)(rows[i][UNKNOWNS] / rows[i][i]);
    return projection->m[0] * projection->m[4] != projection->m[1] * projection->m[3];
}

struct projection projection_inverse(const struct projection *projection)
{
    const double *m = projection->m;
    struct projection adjugate = {{m[4] - m[5] * m[7], m[2] * m[7] - m[1],
                                   m[1] * m[5] - m[2] * m[4], m[5] * m[6] - m[3],
                                   m[0] - m[2] * m[6], m[2] * m[3] - m[0] * m[5],
                                   m[3] * m[7] - m[4] * m[6], m[1] * m[6] - m[0] * m[7]}};
    for (int i = 0; i < UNKNOWNS; i++)
        adjugate.m[i] /= m[0] * m[4] - m[1] * m[3];
    return adjugate;
}

void project_box(const struct projection *projection, double box[4])
{
    double hull[4] = {INFINITY, INFINITY, -INFINITY, -INFINITY};
    for (int corner = 0; corner < 4; corner++) {
        double point[2] = {box[corner & 1 ? 2 : 0], box[corner & 2 ? 3 : 1]};
        project_point(projection, &point[0], &point[1]);
        for (int axis = 0; axis < 2; axis++) {
            hull[axis] = fmin(hull[axis], point[axis]);
            hull[axis + 2] = fmax(hull[axis + 2], point[axis]);
        }
    }
    memcpy(box, hull, sizeof(hull));
}
