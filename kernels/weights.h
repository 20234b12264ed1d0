/* The place and the weight of one tap of a resize. */
#pragma once

#include <math.h>

#include "kernels/sine.h"
#include "kernels/taps.h"

ANYWHERE double filter_sine(double x)
{
    int turns = (int)(x * M_1_PI + 0.5);
    double rest = x - turns * SINE_PI_HIGH - turns * SINE_PI_LOW;
    double square = rest * rest, sum = sine_series[0];
    for (int i = 1; i < SINE_TERMS; i++)
        sum = sum * square + sine_series[i];
    double value = rest + rest * square * sum;
    return turns & 1 ? -value : value;
}

ANYWHERE double filter_sinc(double x)
{
    return x == 0 ? 1 : filter_sine(x * M_PI) / (x * M_PI);
}

ANYWHERE double filter_at(enum filter filter, double x)
{
    x = fabs(x);
    if (filter == FILTER_BILINEAR)
        return x < 1 ? 1 - x : 0;
    if (filter == FILTER_LANCZOS)
        return x < 3 ? filter_sinc(x) * filter_sinc(x / 3) : 0;
    if (x < 1)
        return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

/* Whether each output is a copy of one input. Pillow skips a pass that keeps the length. */
ANYWHERE bool axis_picks(const struct axis *axis)
{
    return axis->filter == FILTER_NEAREST || axis->in == axis->out;
}

ANYWHERE double axis_scale(const struct axis *axis)
{
    return (double)axis->in / axis->out;
}

/* Shrinking widens the filter by this much. */
ANYWHERE double axis_stretch(const struct axis *axis)
{
    return axis->in > axis->out ? axis_scale(axis) : 1;
}

/* How far the filter reaches on each side, in inputs. */
ANYWHERE double axis_reach(const struct axis *axis)
{
    int radius = axis->filter == FILTER_BILINEAR ? 1 : axis->filter == FILTER_BICUBIC ? 2 : 3;
    return radius * axis_stretch(axis);
}

ANYWHERE int taps_begin(double centre, double reach)
{
    int first = (int)(centre - reach + 0.5);
    return first < 0 ? 0 : first;
}

ANYWHERE int taps_end(double centre, double reach, int in)
{
    int end = (int)(centre + reach + 0.5);
    return end > in ? in : end;
}

/* Pillow's nearest filter finds each position by adding to the one before, and the roundings on
 * the way decide which pixel it picks. */
ANYWHERE double nearest_walk(double position, double scale, int steps)
{
    if (scale == 1)
        return position + steps;
    for (int i = 0; i < steps; i++)
        position += scale;
    return position;
}

ANYWHERE bool axis_is_torch(const struct axis *axis)
{
    return axis->resizer == RESIZER_TORCH || axis->resizer == RESIZER_TORCH_CORNERS;
}

/* torch works in single precision. */
ANYWHERE int torch_pick(const struct axis *axis, int output)
{
    float scale = (float)axis->in / (float)axis->out;
    int input = (int)(((float)output + (axis->resizer == RESIZER_TORCH ? 0.5F : 0)) * scale);
    return input < axis->in ? input : axis->in - 1;
}

/* Before the weights of an output are made to add up to one. `step` is 1 / axis_stretch(). */
ANYWHERE double tap_height(enum filter filter, int input, double centre, double step)
{
    return filter_at(filter, (input - centre + 0.5) * step);
}

ANYWHERE int32_t tap_weight(double height, double total, int bits)
{
    double weight = height / total * (1 << bits);
    return (int32_t)(weight + (weight < 0 ? -0.5 : 0.5)) * (1 << (WEIGHT_BITS - bits));
}
