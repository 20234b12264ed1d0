#include "kernels/taps.h"

#include <math.h>

#include "kernels/dsp.h"
#include "kernels/sine.h"

static double sine(double x)
{
    int turns = (int)(x * M_1_PI + 0.5);
    double rest = x - turns * SINE_PI_HIGH - turns * SINE_PI_LOW;
    double square = rest * rest, sum = sine_series[0];
    for (int i = 1; i < SINE_TERMS; i++)
        sum = sum * square + sine_series[i];
    double value = rest + rest * square * sum;
    return turns & 1 ? -value : value;
}

static double sinc(double x)
{
    return x == 0 ? 1 : sine(x * M_PI) / (x * M_PI);
}

static double filter_at(enum filter filter, double x)
{
    x = fabs(x);
    if (filter == FILTER_BILINEAR)
        return x < 1 ? 1 - x : 0;
    if (filter == FILTER_LANCZOS)
        return x < 3 ? sinc(x) * sinc(x / 3) : 0;
    if (x < 1)
        return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

static double raw_weight(const struct taps *taps, int output, int tap, enum filter filter,
                         double step)
{
    if (tap >= taps->length[output])
        return 0;
    int input = taps->origin + taps->first[output] + tap;
    return filter_at(filter, (input - taps->centre[output] + 0.5) * step);
}

void weigh_c(const struct taps *taps, enum filter filter, double step)
{
    for (int i = 0; i < taps_groups(taps->count) * TAP_GROUP; i++) {
        int32_t *weights = taps_weights(taps, i);
        double total = 0;
        for (int tap = 0; tap < taps->most; tap++)
            total += raw_weight(taps, i, tap, filter, step);
        for (int tap = 0; tap < taps->most; tap++) {
            double weight = raw_weight(taps, i, tap, filter, step) / total * (1 << taps->bits);
            weights[tap * TAP_GROUP] =
                (int32_t)(weight + (weight < 0 ? -0.5 : 0.5)) * (1 << (WEIGHT_BITS - taps->bits));
        }
    }
}

/* Whether each output is a copy of one input. Pillow skips a pass that keeps the length. */
static bool picks(const struct axis *axis)
{
    return axis->filter == FILTER_NEAREST || axis->in == axis->out;
}

static double scale_of(const struct axis *axis)
{
    return (double)axis->in / axis->out;
}

/* Shrinking widens the filter by this much. */
static double stretch_of(const struct axis *axis)
{
    return axis->in > axis->out ? scale_of(axis) : 1;
}

/* How far the filter reaches on each side, in inputs. */
static double reach_of(const struct axis *axis)
{
    int radius = axis->filter == FILTER_BILINEAR ? 1 : axis->filter == FILTER_BICUBIC ? 2 : 3;
    return radius * stretch_of(axis);
}

static int first_input(double centre, double reach)
{
    int first = (int)(centre - reach + 0.5);
    return first < 0 ? 0 : first;
}

static int end_of_inputs(double centre, double reach, int in)
{
    int end = (int)(centre + reach + 0.5);
    return end > in ? in : end;
}

/* Pillow's nearest filter finds each position by adding to the one before, and the roundings on
 * the way decide which pixel it picks. */
static double walk(double position, double scale, int steps)
{
    if (scale == 1)
        return position + steps;
    for (int i = 0; i < steps; i++)
        position += scale;
    return position;
}

static bool is_torch(const struct axis *axis)
{
    return axis->resizer == RESIZER_TORCH || axis->resizer == RESIZER_TORCH_CORNERS;
}

/* torch works in single precision. */
static int torch_pick(const struct axis *axis, int output)
{
    float scale = (float)axis->in / (float)axis->out;
    int input = (int)(((float)output + (axis->resizer == RESIZER_TORCH ? 0.5F : 0)) * scale);
    return input < axis->in ? input : axis->in - 1;
}

/* torch keeps as many bits as let the greatest weight of the whole axis fit in an int16. */
static int torch_bits(const struct axis *axis)
{
    double scale = scale_of(axis), reach = reach_of(axis), step = 1 / stretch_of(axis), most = 0;
    for (int i = 0; i < axis->out; i++) {
        double centre = (i + 0.5) * scale, total = 0, peak = 0;
        int end = end_of_inputs(centre, reach, axis->in);
        for (int input = first_input(centre, reach); input < end; input++) {
            double weight = filter_at(axis->filter, (input - centre + 0.5) * step);
            total += weight;
            peak = weight > peak ? weight : peak;
        }
        most = peak / total > most ? peak / total : most;
    }
    int bits = 0;
    while (bits < WEIGHT_BITS && (int)(0.5 + most * (2 << bits)) <= INT16_MAX)
        bits++;
    return bits;
}

struct span axis_footprint(const struct axis *axis)
{
    double scale = scale_of(axis);
    if (picks(axis) && is_torch(axis)) {
        int first = torch_pick(axis, axis->start);
        return (struct span){first, torch_pick(axis, axis->start + axis->count - 1) - first + 1};
    }
    if (picks(axis)) {
        double first = walk(scale / 2, scale, axis->start);
        double last = walk(first, scale, axis->count - 1);
        return (struct span){(int)first, (int)last - (int)first + 1};
    }
    double reach = reach_of(axis);
    int first = first_input((axis->start + 0.5) * scale, reach);
    int end = end_of_inputs((axis->start + axis->count - 0.5) * scale, reach, axis->in);
    return (struct span){first, end - first};
}

int axis_most_taps(const struct axis *axis)
{
    if (picks(axis))
        return 1;
    int most = (int)(2 * reach_of(axis)) + 2;
    return most < axis->in ? most : axis->in;
}

size_t taps_size(const struct axis *axis)
{
    size_t each = sizeof(double) + (2 + axis_most_taps(axis)) * sizeof(int32_t);
    return each * taps_groups(axis->count) * TAP_GROUP;
}

static void place_picks(struct taps *taps, const struct axis *axis)
{
    int padded = taps_groups(axis->count) * TAP_GROUP, last = axis->count - 1;
    double scale = scale_of(axis), position = walk(scale / 2, scale, axis->start);
    taps->most = 1;
    for (int i = 0; i <= last; i++) {
        int input = is_torch(axis) ? torch_pick(axis, axis->start + i) : (int)position;
        taps->first[axis->reverse ? last - i : i] = input - taps->origin;
        position += scale;
    }
    for (int i = last + 1; i < padded; i++)
        taps->first[i] = taps->first[last];
    for (int i = 0; i < padded; i++) {
        taps->length[i] = 1;
        taps->weights[i] = 1 << WEIGHT_BITS;
    }
}

static void place_filters(struct taps *taps, const struct axis *axis)
{
    int padded = taps_groups(axis->count) * TAP_GROUP, last = axis->count - 1, in = axis->in;
    int from = axis->start + (axis->reverse ? last : 0), direction = axis->reverse ? -1 : 1;
    int origin = taps->origin, most = 0;
    double scale = scale_of(axis), reach = reach_of(axis);
    for (int i = 0; i < padded; i++) {
        double centre = (from + direction * (i < last ? i : last) + 0.5) * scale;
        int first = first_input(centre, reach), length = end_of_inputs(centre, reach, in) - first;
        taps->centre[i] = centre;
        taps->first[i] = first - origin;
        taps->length[i] = length;
        most = length > most ? length : most;
    }
    taps->most = most;
}

void taps_init(struct taps *taps, void *memory, const struct dsp *dsp, const struct axis *axis)
{
    int padded = taps_groups(axis->count) * TAP_GROUP;
    struct span footprint = axis_footprint(axis);
    taps->count = axis->count;
    taps->origin = footprint.start;
    taps->inputs = footprint.count;
    taps->bits = is_torch(axis) && !picks(axis) ? torch_bits(axis) : WEIGHT_BITS;
    taps->centre = memory;
    taps->first = (int32_t *)(taps->centre + padded);
    taps->length = taps->first + padded;
    taps->weights = taps->length + padded;
    if (picks(axis)) {
        place_picks(taps, axis);
    } else {
        place_filters(taps, axis);
        dsp->weigh(taps, axis->filter, 1 / stretch_of(axis));
    }
}
