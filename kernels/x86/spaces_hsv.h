/* pixel_shift_hsv() at either width. Whatever needs no division or float is done on bytes. */
#pragma once

#include "kernels/spaces/dsp.h"
#include "kernels/x86/either_width.h"

#define HSV_STRETCH 16 /* vectors */

struct hsv {
    vector hue, saturation, value;
};

/* HUES more than hsv_ratio(), which makes it positive. Floats hold the products exactly. */
static inline vector raised_ratio(int scale, floats part, floats whole)
{
    floats reciprocal = (float)(scale << HSV_BITS) / whole + 0x1p23f - 0x1p23f;
    floats scaled =
        V(fmadd_ps)(part, reciprocal, V(set1_ps)((HUES << HSV_BITS) + (1 << (HSV_BITS - 1))));
    return V(srli_epi32)(V(cvttps_epi32)(scaled), HSV_BITS);
}

/* The same for signed words, whose wholes are one half of a vector of bytes that are not 0. */
static inline vector raised_ratios(int scale, vector parts, vector wholes, int half)
{
    vector ratios[2];
    for (int i = 0; i < 2; i++) {
        floats part = V(cvtepi32_ps)(V(srai_epi32)(word_pairs(parts, parts, i), 16));
        ratios[i] = raised_ratio(scale, part, quarter_as_floats(wholes, 2 * half + i));
    }
    return V(packs_epi32)(ratios[0], ratios[1]);
}

static inline vector less_a_turn(vector hues)
{
    return V(min_epu16)(hues, V(sub_epi16)(hues, words_of(HUES)));
}

static inline struct hsv to_turned_hsv(vector red, vector green, vector blue, int turn)
{
    vector most = V(max_epu8)(V(max_epu8)(red, green), blue);
    vector spread = V(sub_epi8)(most, V(min_epu8)(V(min_epu8)(red, green), blue));
    flags reddest = equal(most, red), greenest = equal(most, green);
    vector plus = choose(reddest, green, choose(greenest, blue, red));
    vector minus = choose(reddest, blue, choose(greenest, red, green));
    vector sixths = choose(reddest, bytes_of(0), choose(greenest, bytes_of(2), bytes_of(4)));
    vector hues[2], saturations[2];
    for (int half = 0; half < 2; half++) {
        vector spreads = half_as_words(spread, half);
        vector numerator = V(add_epi16)(weigh_bytes(byte_pairs(plus, minus, half), 1, -1),
                                        V(mullo_epi16)(spreads, half_as_words(sixths, half)));
        vector hue = raised_ratios(HUES / 6, numerator, V(max_epu8)(spread, bytes_of(1)), half);
        vector saturation = raised_ratios(255, spreads, V(max_epu8)(most, bytes_of(1)), half);
        hues[half] = less_a_turn(less_a_turn(V(add_epi16)(hue, words_of(turn))));
        saturations[half] = V(sub_epi16)(saturation, words_of(HUES));
    }
    return (struct hsv){V(packus_epi16)(hues[0], hues[1]),
                        V(packus_epi16)(saturations[0], saturations[1]), most};
}

static inline vector shifted(vector levels, int shift)
{
    return V(subs_epu8)(V(adds_epu8)(levels, bytes_of(shift > 0 ? shift : 0)),
                        bytes_of(shift < 0 ? -shift : 0));
}

/* Of the greatest, middle and least level, the one that is a channel's in each pixel's sector. */
static inline vector level_in_sector(const vector ranked[3], vector sectors, int channel)
{
    enum {
        TOP = 0,
        MID = 0x40,
        LOW = 0x80
    };
    static const uint8_t places[3][16] = {{TOP, MID, LOW, LOW, MID, TOP},
                                          {MID, TOP, TOP, MID, LOW, LOW},
                                          {LOW, LOW, MID, TOP, TOP, MID}};
    vector place = V(shuffle_epi8)(load_sixteen(places[channel]), sectors);
    return choose(negative(place), ranked[2],
                  choose(negative(V(add_epi8)(place, place)), ranked[1], ranked[0]));
}

static inline void from_hsv(struct hsv in, vector rgb[3])
{
    vector sectors[4], parts[3][4];
    for (int q = 0; q < 4; q++) {
        floats s = quarter_as_floats(in.saturation, q) * (1.0f / 255);
        floats v = quarter_as_floats(in.value, q) * (1.0f / 255);
        floats sixths = quarter_as_floats(in.hue, q) * (6.0f / HUES);
        sectors[q] = V(cvttps_epi32)(sixths);
        floats fall =
            V(andnot_ps)(V(set1_ps)(-0.0f), sixths - V(cvtepi32_ps)(sectors[q] | V(set1_epi32)(1)));
        parts[0][q] = V(cvttps_epi32)(v * 255);
        parts[1][q] = V(cvttps_epi32)(v * V(fnmadd_ps)(s, fall, V(set1_ps)(1)) * 255);
        parts[2][q] = V(cvttps_epi32)(v * (1 - s) * 255);
    }
    vector ranked[3] = {join_quarters(parts[0]), join_quarters(parts[1]), join_quarters(parts[2])};
    for (int c = 0; c < 3; c++)
        rgb[c] = level_in_sector(ranked, join_quarters(sectors), c);
}

/* In two passes, since each is a long chain, and short loops let chains overlap. */
static void shift_stretch(uint8_t *const rgb[3], size_t count, struct hsv_shift shift)
{
    uint8_t *at[3] = {rgb[0], rgb[1], rgb[2]};
    struct hsv stretch[HSV_STRETCH];
    for (size_t i = 0; i < count; i += WIDTH) {
        struct hsv hsv =
            to_turned_hsv(load(at[0] + i), load(at[1] + i), load(at[2] + i), shift.hue);
        hsv.saturation = choose(equal(hsv.saturation, bytes_of(0)), bytes_of(0),
                                shifted(hsv.saturation, shift.saturation));
        hsv.value = shifted(hsv.value, shift.value);
        stretch[i / WIDTH] = hsv;
    }
    for (size_t i = 0; i < count; i += WIDTH) {
        vector out[3];
        from_hsv(stretch[i / WIDTH], out);
        for (int c = 0; c < 3; c++)
            store(at[c] + i, out[c]);
    }
}

static void shift_hsv_simd(uint8_t *const rgb[3], size_t count, struct hsv_shift shift)
{
    size_t whole = count - count % WIDTH, most = HSV_STRETCH * WIDTH;
    for (size_t done = 0; done < whole; done += most)
        shift_stretch(PLANES_FROM(rgb, done), whole - done < most ? whole - done : most, shift);
    spaces_dsp_c.shift_hsv(PLANES_FROM(rgb, whole), count - whole, shift);
}
