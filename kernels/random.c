#include "kernels/random.h"

#include <math.h>

#include "kernels/portable_math.h"

size_t draw_weighted(struct draws *draws, const double *weights, size_t count)
{
    double total = 0, sum = 0;
    for (size_t i = 0; i < count; i++)
        total += weights[i];
    double target = draw_uniform(draws, 0, 1) * total;
    size_t chosen = 0;
    for (size_t i = 0; i < count && sum <= target; i++) {
        sum += weights[i];
        chosen = weights[i] > 0 ? i : chosen;
    }
    return chosen;
}

void draw_permutation(struct draws *draws, int *order, int count)
{
    for (int i = 0; i < count; i++)
        order[i] = i;
    for (int i = 0; i < count - 1; i++) {
        int other = i + (int)draw_below(draws, count - i), held = order[i];
        order[i] = order[other];
        order[other] = held;
    }
}

static double log_of_uniform(struct draws *draws)
{
    return portable_log(1 - draw_uniform(draws, 0, 1));
}

double draw_normal(struct draws *draws, double mean, double deviation)
{
    double radius = sqrt(-2 * log_of_uniform(draws));
    return mean + deviation * (radius * portable_cos(draw_uniform(draws, 0, 2 * M_PI)));
}

/* The logarithm, since with a small alpha the variate itself can underflow. */
static double log_of_gamma(struct draws *draws, double alpha)
{
    double boost = alpha < 1 ? log_of_uniform(draws) / alpha : 0;
    double d = alpha + (alpha < 1) - 1.0 / 3, c = 1 / sqrt(9 * d);
    for (;;) {
        double x = draw_normal(draws, 0, 1), root = 1 + c * x, v = root * root * root;
        if (v > 0 && log_of_uniform(draws) < x * x / 2 + d - d * v + d * portable_log(v))
            return boost + portable_log(d * v);
    }
}

void draw_shares(struct draws *draws, const double *alphas, double *shares, int count)
{
    double most = -INFINITY, total = 0;
    for (int i = 0; i < count; i++)
        most = fmax(most, shares[i] = log_of_gamma(draws, alphas[i]));
    for (int i = 0; i < count; i++)
        total += shares[i] = portable_exp(fmax(shares[i] - most, -700));
    for (int i = 0; i < count; i++)
        shares[i] /= total;
}
