/* What the NEON kernels share. */
#pragma once

#include <arm_neon.h>

#include "kernels/specialised.h"

/* Before a loop over an array that is meant to stay in registers. */
#define UNROLL_LOOP _Pragma("GCC unroll 16")

/* The low or the high eight levels. */
SPECIALISED int16x8_t half_as_words(uint8x16_t levels, int half)
{
    return vreinterpretq_s16_u16(half ? vmovl_high_u8(levels) : vmovl_u8(vget_low_u8(levels)));
}

SPECIALISED float32x4_t quarter_as_floats(uint8x16_t levels, int quarter)
{
    uint16x8_t words = vreinterpretq_u16_s16(half_as_words(levels, quarter / 2));
    return vcvtq_f32_u32(quarter % 2 ? vmovl_high_u16(words) : vmovl_u16(vget_low_u16(words)));
}

static inline uint8x16_t clamp_halves(const int16x8_t halves[2])
{
    return vqmovun_high_s16(vqmovun_s16(halves[0]), halves[1]);
}

/* Rounds and clips sums of weighted levels that have lost their low 16 bits. What is left of one
 * fits 16 bits, since the sizes of an output's weights add up to less than two. */
static inline uint8x16_t levels_of_sums(int16x8_t left, int16x8_t right)
{
    return vqrshrun_high_n_s16(vqrshrun_n_s16(left, 6), right, 6);
}
