/* The loops of lanes.h. They are plain C, which each instruction set compiles with its own flags:
 * BMI2's shifts alone make a large difference. */
#pragma once

#include <stdlib.h>

#include "kernels/jpeg/lanes.h"

#define LANE_INLINE static inline __attribute__((always_inline))
#define STEPS_PER_REFILL (56 / JPEG_STEP_BITS)

/* What a lane keeps in registers. Below the input in `bits` lies a single 1, which began as the
 * lowest bit and so counts the bits taken since `position` was last brought up to date. */
struct cursor {
    uint64_t bits;
    size_t slot;
};

LANE_INLINE void refill(struct jpeg_lanes *lanes, int lane, struct cursor *cursor)
{
    lanes->position[lane] += __builtin_ctzll(cursor->bits);
    cursor->bits = jpeg_peek(lanes->bytes, lanes->position[lane]) | 1;
}

LANE_INLINE const struct jpeg_step *look_up(const struct jpeg_lanes *lanes, struct cursor cursor)
{
    uint32_t table = lanes->table[cursor.slot];
    return &lanes->steps[(table >> 8) + (cursor.bits >> (table & 63))];
}

LANE_INLINE bool decode_step(struct jpeg_lanes *lanes, int lane, struct cursor *cursor)
{
    const struct jpeg_step *step = look_up(lanes, *cursor);
    unsigned bits = step->bits;
    if (__builtin_expect(bits == 0, 0))
        return false;

    int16_t *blocks = (int16_t *)lanes->blocks[lane];
    blocks[lanes->destination[cursor->slot + step->first_advance]] = (int16_t)step->first_value;
    cursor->slot = (cursor->slot + step->advance) | step->finish;
    blocks[lanes->destination[cursor->slot]] =
        (int16_t)((cursor->bits >> (-bits & 63)) + step->bias);
    cursor->bits <<= bits;
    return true;
}

LANE_INLINE bool survey_step(struct jpeg_lanes *lanes, int lane, struct cursor *cursor)
{
    const struct jpeg_step *step = look_up(lanes, *cursor);
    unsigned bits = step->bits;
    if (__builtin_expect(bits == 0, 0))
        return false;

    cursor->bits <<= bits;
    cursor->slot += step->advance;
    lanes->energy[lane] += step->magnitude * lanes->weight[cursor->slot];
    cursor->slot |= step->finish;
    lanes->marks[lane][cursor->slot / 64] = (struct jpeg_mark){
        lanes->position[lane] + __builtin_ctzll(cursor->bits), lanes->energy[lane], cursor->slot};
    return true;
}

/* Takes a symbol that the tables lack. Bits that are no code end the block. */
LANE_INLINE void slow_step(struct jpeg_lanes *lanes, int lane, bool survey)
{
    uint32_t slot = lanes->slot[lane], next = slot + 1;
    const struct jpeg_codebook *book = &lanes->books[lanes->channel[next / 64 - 1]][next % 64 != 0];
    struct jpeg_symbol symbol =
        jpeg_read_symbol(book, jpeg_peek(lanes->bytes, lanes->position[lane]));
    slot = symbol.advance ? slot + symbol.advance : next | 63;
    lanes->slot[lane] = slot;
    lanes->position[lane] += symbol.bits ? symbol.bits : 1;
    if (survey) {
        int energy = abs(symbol.value) * lanes->weight[slot];
        lanes->energy[lane] += symbol.bits ? jpeg_min(energy, JPEG_SUSPECT) : JPEG_SUSPECT;
        lanes->marks[lane][slot / 64] =
            (struct jpeg_mark){lanes->position[lane], lanes->energy[lane], slot};
    } else {
        ((int16_t *)lanes->blocks[lane])[lanes->destination[slot]] = (int16_t)symbol.value;
    }
}

/* Steps every lane in turn, and returns the first that meets an empty step. */
LANE_INLINE int take_steps(struct jpeg_lanes *lanes, struct cursor *cursors, int count, bool survey)
{
    for (;;) {
#pragma GCC unroll 8
        for (int lane = 0; lane < count; lane++)
            refill(lanes, lane, &cursors[lane]);
#pragma GCC unroll 32
        for (int turn = 0; turn < STEPS_PER_REFILL * count; turn++) {
            int lane = turn % count;
            if (!(survey ? survey_step : decode_step)(lanes, lane, &cursors[lane]))
                return lane;
        }
    }
}

LANE_INLINE int run_lanes(struct jpeg_lanes *lanes, int count, bool survey)
{
    for (;;) {
        struct cursor cursors[JPEG_LANES];
#pragma GCC unroll 8
        for (int lane = 0; lane < count; lane++)
            cursors[lane] = (struct cursor){1, lanes->slot[lane]};
        int stopped = take_steps(lanes, cursors, count, survey);
#pragma GCC unroll 8
        for (int lane = 0; lane < count; lane++) {
            lanes->position[lane] += __builtin_ctzll(cursors[lane].bits);
            lanes->slot[lane] = cursors[lane].slot;
        }
        if (lanes->slot[stopped] >= JPEG_LAST_SLOT)
            return stopped;
        slow_step(lanes, stopped, survey);
    }
}

/* Gives each number of lanes a loop of its own. */
LANE_INLINE int run_any_lanes(struct jpeg_lanes *lanes, int count, bool survey)
{
    switch (count) {
    case 1:
        return run_lanes(lanes, 1, survey);
    case 2:
        return run_lanes(lanes, 2, survey);
    case 3:
        return run_lanes(lanes, 3, survey);
    default:
        return run_lanes(lanes, JPEG_LANES, survey);
    }
}

static int decode_lanes(struct jpeg_lanes *lanes, int count)
{
    return run_any_lanes(lanes, count, false);
}

static int survey_lanes(struct jpeg_lanes *lanes, int count)
{
    return run_any_lanes(lanes, count, true);
}
