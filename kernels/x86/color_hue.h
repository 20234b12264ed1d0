/* The two turns of the hue in kernels/color/hue.h, at either width. A grey pixel needs no case of
 * its own: whatever its hue, its three levels come out equal. */
#pragma once

#include "kernels/color/dsp.h"
#include "kernels/color/hue.h"
#include "kernels/x86/either_width.h"

/* With the greatest channel first, in the cyclic order of red, green and blue. */
struct ranked {
    vector most, least, next, last;
    vector third; /* where the greatest channel's own hue lies: 0, 85 or 170 */
    flags red;
};

SPECIALISED struct ranked rank(uint8_t *const rgb[3], size_t at)
{
    vector r = load(rgb[0] + at), g = load(rgb[1] + at), b = load(rgb[2] + at);
    vector most = V(max_epu8)(V(max_epu8)(r, g), b);
    flags red = equal(r, most), green = equal(g, most);
    return (struct ranked){
        .most = most,
        .least = V(min_epu8)(V(min_epu8)(r, g), b),
        .next = choose(red, g, choose(green, b, r)),
        .last = choose(red, b, choose(green, r, g)),
        .third = choose(red, bytes_of(0), choose(green, bytes_of(85), bytes_of(170))),
        .red = red,
    };
}

/* hue_arrange(). `first` and `second` are the levels that are not the least, in cyclic order. */
SPECIALISED void arrange(uint8_t *const rgb[3], size_t at, flags from_green, flags from_blue,
                         vector first, vector second, vector least)
{
    store(rgb[0] + at, choose(from_green, least, choose(from_blue, second, first)));
    store(rgb[1] + at, choose(from_green, first, choose(from_blue, least, second)));
    store(rgb[2] + at, choose(from_green, second, choose(from_blue, first, least)));
}

/* Truncated quotients of words, of which the dividends are unsigned or else count 65536 times. */
static inline vector divide_words(vector dividends, vector divisors, bool scaled)
{
    vector zero = words_of(0), halves[2];
    for (int half = 0; half < 2; half++) {
        vector above =
            scaled ? word_pairs(zero, dividends, half) : word_pairs(dividends, zero, half);
        halves[half] = V(cvttps_epi32)(V(cvtepi32_ps)(above) /
                                       V(cvtepi32_ps)(word_pairs(divisors, zero, half)));
    }
    return V(packs_epi32)(halves[0], halves[1]);
}

static inline flags falls_short(vector steps)
{
    static const uint8_t bits[16] = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    vector row = V(shuffle_epi8)(load_sixteen(hue_short_steps[0]), steps) |
                 V(shuffle_epi8)(load_sixteen(hue_short_steps[1]), steps ^ bytes_of(128));
    vector bit = V(shuffle_epi8)(load_sixteen(bits), V(srli_epi16)(steps, 4) & bytes_of(15));
    return equal(row & bit, bit);
}

static inline vector less_one(flags which, vector bytes)
{
    return choose(which, V(sub_epi8)(bytes, bytes_of(1)), bytes);
}

/* hue_step(). The quotient has nine bits of fraction, which are all zero only if it is exact. */
SPECIALISED vector hue_steps(struct ranked pixels, vector chroma)
{
    vector wholes[2], fractions[2], divisor = V(max_epu8)(chroma, bytes_of(1));
    for (int half = 0; half < 2; half++) {
        vector lead = weigh_bytes(byte_pairs(pixels.next, pixels.last, half), 85, -85);
        vector quotient = divide_words(lead, byte_pairs(bytes_of(0), divisor, half), true);
        wholes[half] = V(srai_epi16)(quotient, 9);
        fractions[half] = V(slli_epi16)(quotient, 7);
    }
    vector offset = V(packs_epi16)(wholes[0], wholes[1]);
    vector steps = less_one(pixels.red & negative(offset), V(add_epi8)(offset, pixels.third));
    flags exact = equal(V(packs_epi16)(fractions[0], fractions[1]), bytes_of(0));
    return less_one(exact & falls_short(steps), steps);
}

/* Value times saturation. */
static inline vector hue_depth(vector most, vector chroma, int half)
{
    vector value = half_as_words(V(max_epu8)(most, bytes_of(1)), half);
    vector scaled = V(mullo_epi16)(half_as_words(chroma, half), words_of(255));
    return V(mullo_epi16)(divide_words(scaled, value, false), value);
}

/* depth * slope / (85 * 255), rounded. The estimate is at most one short, as the remainder shows.
 */
static inline vector hue_drop(vector depth, vector slope)
{
    vector estimate = V(srli_epi16)(V(mulhi_epu16)(depth, V(mullo_epi16)(slope, words_of(387))), 7);
    vector lack =
        V(sub_epi16)(V(mullo_epi16)(estimate, words_of(85 * 255)), V(mullo_epi16)(depth, slope));
    return V(add_epi16)(estimate, V(srli_epi16)(V(add_epi16)(lack, words_of(85 * 255 / 2)), 15));
}

SPECIALISED void finish_hue(uint8_t *const rgb[3], size_t at, vector most, vector steps,
                            const vector depths[2])
{
    vector past_green = V(sub_epi8)(steps, bytes_of(85));
    vector past_blue = V(sub_epi8)(steps, bytes_of(170));
    vector within = V(min_epu8)(V(min_epu8)(steps, past_green),
                                V(min_epu8)(past_blue, V(sub_epi8)(steps, bytes_of(255))));
    vector slope = V(sub_epi8)(V(add_epi8)(within, within), bytes_of(85)), drops[2], spans[2];
    for (int half = 0; half < 2; half++) {
        drops[half] = hue_drop(depths[half], half_as_words(V(abs_epi8)(slope), half));
        spans[half] = V(mulhi_epu16)(V(add_epi16)(depths[half], words_of(128)), words_of(257));
    }
    vector middle = V(sub_epi8)(most, V(packus_epi16)(drops[0], drops[1]));
    arrange(rgb, at, equal(within, past_green), equal(within, past_blue),
            choose(negative(slope), most, middle), choose(negative(slope), middle, most),
            V(sub_epi8)(most, V(packus_epi16)(spans[0], spans[1])));
}

/* In two loops over a few vectors, so that divisions overlap and no chain outgrows the scheduler.
 */
static void hue_simd(uint8_t *const planes[3], size_t count, uint8_t steps)
{
    enum {
        GROUP = 16
    };
    uint8_t *rgb[3] = {planes[0], planes[1], planes[2]};
    while (count >= WIDTH) {
        size_t vectors = count / WIDTH < GROUP ? count / WIDTH : GROUP;
        vector most[GROUP], turned[GROUP], depths[GROUP][2];
        for (size_t i = 0; i < vectors; i++) {
            struct ranked pixels = rank(rgb, i * WIDTH);
            vector chroma = V(sub_epi8)(pixels.most, pixels.least);
            most[i] = pixels.most;
            turned[i] = V(add_epi8)(hue_steps(pixels, chroma), bytes_of(steps));
            for (int half = 0; half < 2; half++)
                depths[i][half] = hue_depth(pixels.most, chroma, half);
        }
        for (size_t i = 0; i < vectors; i++)
            finish_hue(rgb, i * WIDTH, most[i], turned[i], depths[i]);
        for (int c = 0; c < 3; c++)
            rgb[c] += vectors * WIDTH;
        count -= vectors * WIDTH;
    }
    color_dsp_c.hue(rgb, count, steps);
}

/* The place on the circle after the turn, from 0 to 6. */
static inline floats tensor_sixths(floats most, floats next, floats last, floats start,
                                   floats chroma, float turn)
{
    floats divisor = V(max_ps)(chroma, V(set1_ps)(TENSOR_UNIT / 2));
    floats hue = ((most - last) / divisor + start - (most - next) / divisor) * TENSOR_SIXTH + 1;
    hue = hue - floor_floats(hue) + turn;
    return (hue - floor_floats(hue)) * 6;
}

SPECIALISED void turn_tensor_vector(uint8_t *const rgb[3], size_t at, float turn)
{
    struct ranked pixels = rank(rgb, at);
    vector starts = V(srli_epi16)(pixels.third, 5) & bytes_of(6); /* 0, 2 or 4 */
    vector sectors[4], rising[4], falling[4], least[4];
    for (int i = 0; i < 4; i++) {
        floats most = quarter_as_floats(pixels.most, i) * TENSOR_UNIT;
        floats chroma = most - quarter_as_floats(pixels.least, i) * TENSOR_UNIT;
        floats hue = tensor_sixths(most, quarter_as_floats(pixels.next, i) * TENSOR_UNIT,
                                   quarter_as_floats(pixels.last, i) * TENSOR_UNIT,
                                   quarter_as_floats(starts, i), chroma, turn);
        floats saturation = chroma / V(max_ps)(most, V(set1_ps)(TENSOR_UNIT));
        floats along = saturation * (hue - floor_floats(hue)), pale = 1 - saturation;
        sectors[i] = V(cvttps_epi32)(hue);
        rising[i] = V(cvttps_epi32)((along + pale) * most * TENSOR_SCALE);
        falling[i] = V(cvttps_epi32)((1 - along) * most * TENSOR_SCALE);
        least[i] = V(cvttps_epi32)(pale * most * TENSOR_SCALE);
    }
    vector sector = join_quarters(sectors), pair = sector & bytes_of(6);
    flags even = equal(sector, pair);
    arrange(rgb, at, equal(pair, bytes_of(2)), equal(pair, bytes_of(4)),
            choose(even, pixels.most, join_quarters(falling)),
            choose(even, join_quarters(rising), pixels.most), join_quarters(least));
}

static void tensor_hue_simd(uint8_t *const planes[3], size_t count, float turn)
{
    uint8_t *rgb[3] = {planes[0], planes[1], planes[2]};
    size_t i = 0;
    for (; i + WIDTH <= count; i += WIDTH)
        turn_tensor_vector(rgb, i, turn);
    color_dsp_c.tensor_hue((uint8_t *[]){rgb[0] + i, rgb[1] + i, rgb[2] + i}, count - i, turn);
}

static inline void color_dsp_init_hue(struct color_dsp *dsp)
{
    dsp->hue = hue_simd;
    dsp->tensor_hue = tensor_hue_simd;
}
