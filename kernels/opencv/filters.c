#include "kernels/opencv/filters.h"

#include <math.h>

#include "kernels/portable_math.h"

/* A weight is sin(pi d) sin(pi d / 4) / d^2 at distance d, up to a factor. From one input to the
 * next the first sine only changes its sign, and the second's angle turns by an eighth. */
void cv_lanczos_weights(float x, float weights[8])
{
    static const double eighths[8] = {0, -M_SQRT1_2, 1, -M_SQRT1_2, 0, M_SQRT1_2, -1, M_SQRT1_2};
    double angle = -(x + 3) * M_PI / 4, sine = portable_sin(angle), cosine = portable_cos(angle);
    float sum = 0;
    for (int i = 0; i < 8; i++) {
        float distance = x + 3 - (float)i;
        double arc = distance * M_PI / 4;
        weights[i] =
            fabsf(distance) < 1e-6f
                ? 1e30f
                : (float)((-eighths[(i + 6) % 8] * sine + eighths[i] * cosine) / (arc * arc));
        sum += weights[i];
    }
    for (int i = 0; i < 8; i++)
        weights[i] *= 1 / sum;
}
