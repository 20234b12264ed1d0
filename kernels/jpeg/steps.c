/* The lanes' inner loop in plain C. */
#include "kernels/jpeg/dsp.h"
#include "kernels/jpeg/lanes.h"
#include "kernels/specialised.h"

/* What a lane keeps in registers. */
struct cursor {
    uint64_t bits;
    size_t slot;
};

SPECIALISED bool take_step(struct jpeg_lanes *lanes, int lane, struct cursor *cursor, bool marking)
{
    size_t table = lanes->table[cursor->slot];
    const struct jpeg_step *step = &lanes->steps[table + (cursor->bits >> table % 64)];
    if (__builtin_expect(step->advance == 0, 0))
        return false;

    int16_t *coefficients = lanes->coefficients[lane];
    for (int i = 0; i < JPEG_FIRSTS; i++)
        coefficients[cursor->slot + 1 + i] = (int16_t)step->firsts[i];
    cursor->slot = (cursor->slot + step->advance) | step->finish / sizeof(lanes->table[0]);
    coefficients[cursor->slot] = (int16_t)((cursor->bits >> step->shift) + step->bias);
    cursor->bits <<= step->bits;
    lanes->position[lane] += step->bits;
    if (marking)
        lanes->marks[lane][cursor->slot] = lanes->position[lane];
    return true;
}

SPECIALISED int take_turns(struct jpeg_lanes *lanes, struct cursor *cursors, int count,
                           bool marking)
{
    for (;;) {
#pragma GCC unroll 4
        for (int lane = 0; lane < JPEG_LANES; lane++)
            if (lane < count)
                cursors[lane].bits = jpeg_peek(lanes->bytes, lanes->position[lane]);
#pragma GCC unroll 1
        for (int turn = 0; turn < JPEG_STEPS_PER_REFILL; turn++) {
#pragma GCC unroll 4
            for (int lane = 0; lane < JPEG_LANES; lane++)
                if (lane < count && !take_step(lanes, lane, &cursors[lane], marking))
                    return lane;
        }
    }
}

SPECIALISED int take_steps(struct jpeg_lanes *lanes, int count, bool marking)
{
    struct cursor cursors[JPEG_LANES];
#pragma GCC unroll 4
    for (int lane = 0; lane < JPEG_LANES; lane++)
        cursors[lane] = (struct cursor){0, lanes->slot[lane]};
    int stopped = take_turns(lanes, cursors, count, marking);
#pragma GCC unroll 4
    for (int lane = 0; lane < JPEG_LANES; lane++)
        lanes->slot[lane] = cursors[lane].slot;
    return stopped;
}

int jpeg_take_steps_c(struct jpeg_lanes *lanes, int count)
{
    return take_steps(lanes, count, false);
}

int jpeg_mark_steps_c(struct jpeg_lanes *lanes, int count)
{
    return take_steps(lanes, count, true);
}
