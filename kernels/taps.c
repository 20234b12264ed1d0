#include "kernels/taps.h"

#include "kernels/dsp.h"
#include "kernels/weights.h"

static double raw_weight(const struct taps *taps, int output, int tap, enum filter filter,
                         double step)
{
    if (tap >= taps->length[output])
        return 0;
    int input = taps->origin + taps->first[output] + tap;
    return tap_height(filter, input, taps->centre[output], step);
}

void weigh_c(const struct taps *taps, enum filter filter, double step)
{
    for (int i = 0; i < taps_groups(taps->count) * TAP_GROUP; i++) {
        int32_t *weights = taps_weights(taps, i);
        double total = 0;
        for (int tap = 0; tap < taps->most; tap++)
            total += raw_weight(taps, i, tap, filter, step);
        for (int tap = 0; tap < taps->most; tap++)
            weights[tap * TAP_GROUP] =
                tap_weight(raw_weight(taps, i, tap, filter, step), total, taps->bits);
    }
}

/* torch keeps as many bits as let the greatest weight of the whole axis fit in an int16. */
static int torch_bits(const struct axis *axis)
{
    double scale = axis_scale(axis), reach = axis_reach(axis), step = 1 / axis_stretch(axis),
           most = 0;
    for (int i = 0; i < axis->out; i++) {
        double centre = (i + 0.5) * scale, total = 0, peak = 0;
        int end = taps_end(centre, reach, axis->in);
        for (int input = taps_begin(centre, reach); input < end; input++) {
            double weight = tap_height(axis->filter, input, centre, step);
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

int axis_weight_bits(const struct axis *axis)
{
    return axis_is_torch(axis) && !axis_picks(axis) ? torch_bits(axis) : WEIGHT_BITS;
}

struct span axis_footprint(const struct axis *axis)
{
    double scale = axis_scale(axis);
    if (axis_picks(axis) && axis_is_torch(axis)) {
        int first = torch_pick(axis, axis->start);
        return (struct span){first, torch_pick(axis, axis->start + axis->count - 1) - first + 1};
    }
    if (axis_picks(axis)) {
        double first = nearest_walk(scale / 2, scale, axis->start);
        double last = nearest_walk(first, scale, axis->count - 1);
        return (struct span){(int)first, (int)last - (int)first + 1};
    }
    double reach = axis_reach(axis);
    int first = taps_begin((axis->start + 0.5) * scale, reach);
    int end = taps_end((axis->start + axis->count - 0.5) * scale, reach, axis->in);
    return (struct span){first, end - first};
}

int axis_most_taps(const struct axis *axis)
{
    if (axis_picks(axis))
        return 1;
    int most = (int)(2 * axis_reach(axis)) + 2;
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
    double scale = axis_scale(axis), position = nearest_walk(scale / 2, scale, axis->start);
    taps->most = 1;
    for (int i = 0; i <= last; i++) {
        int input = axis_is_torch(axis) ? torch_pick(axis, axis->start + i) : (int)position;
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
    double scale = axis_scale(axis), reach = axis_reach(axis);
    for (int i = 0; i < padded; i++) {
        double centre = (from + direction * (i < last ? i : last) + 0.5) * scale;
        int first = taps_begin(centre, reach), length = taps_end(centre, reach, in) - first;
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
    taps->bits = axis_weight_bits(axis);
    taps->centre = memory;
    taps->first = (int32_t *)(taps->centre + padded);
    taps->length = taps->first + padded;
    taps->weights = taps->length + padded;
    if (axis_picks(axis)) {
        place_picks(taps, axis);
    } else {
        place_filters(taps, axis);
        dsp->weigh(taps, axis->filter, 1 / axis_stretch(axis));
    }
}
