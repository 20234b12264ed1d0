/* The taps of each resize, so that the CPU neither computes nor uploads them. */
#include "kernels/cuda/common.h"
#include "kernels/weights.h"

ANYWHERE void weigh_output(uint8_t *memory, const struct gpu_axis *job, int number)
{
    const struct axis *axis = &job->axis;
    int count = axis->count, output = axis->start + (axis->reverse ? count - 1 - number : number);
    int32_t *column = AT(int32_t, memory, job->table) + number, *weights = column + 2 * count;
    double scale = axis_scale(axis);
    if (axis_picks(axis)) {
        int input = axis_is_torch(axis) ? torch_pick(axis, output)
                                        : (int)nearest_walk(scale / 2, scale, output);
        column[0] = input - job->origin;
        column[count] = 1;
        weights[0] = 1 << WEIGHT_BITS;
        return;
    }
    double centre = (output + 0.5) * scale, reach = axis_reach(axis), step = 1 / axis_stretch(axis);
    int first = taps_begin(centre, reach), end = taps_end(centre, reach, axis->in);
    column[0] = first - job->origin;
    column[count] = end - first;
    double total = 0;
    for (int input = first; input < end; input++)
        total += tap_height(axis->filter, input, centre, step);
    for (int input = first; input < end; input++, weights += count)
        *weights = tap_weight(tap_height(axis->filter, input, centre, step), total, job->bits);
}

KERNEL(weigh, 8)(uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count)
{
    (void)slot;
    struct part part = find_part(memory, tasks, count);
    const struct gpu_render *job = AT(const struct gpu_render, memory, part.command);
    int number = part.number * THREADS_weigh + (int)threadIdx.x, width = job->across.axis.count;
    if (number < width + job->down.axis.count)
        weigh_output(memory, number < width ? &job->across : &job->down,
                     number < width ? number : number - width);
}
