/* What the elements of a field are. A group comes from NOISE_LANES blocks of Philox: their first
 * words, then their second words, and so on, which is the order that vectors hold them in. */
#pragma once

#include <math.h>
#include <string.h>

#include "kernels/noise/noise.h"
#include "kernels/random.h"

#define NOISE_LANES (NOISE_GROUP / 4)

#define SQRT_HALF_BITS 0x3f3504f3
#define MINUS_TWO_LN2 ((float)(-2 * M_LN2))
#define RIGHT_ANGLE_PER_WORD ((float)(M_PI_2 * 0x1p-32))

/* Series in the square of their argument, from the highest term down. */
#define SERIES_TERMS 5
ANYWHERE_TABLE float radius_series[] = {-4.0f / 9, -4.0f / 7, -4.0f / 5, -4.0f / 3, -4};
ANYWHERE_TABLE float noise_sine_series[] = {1.0f / 362880, -1.0f / 5040, 1.0f / 120, -1.0f / 6, 1};
ANYWHERE_TABLE float noise_cosine_series[] = {1.0f / 40320, -1.0f / 720, 1.0f / 24, -1.0f / 2, 1};

ANYWHERE float noise_series(const float *terms, float square)
{
    float sum = terms[0];
    for (int i = 1; i < SERIES_TERMS; i++)
        sum = fmaf(sum, square, terms[i]);
    return sum;
}

ANYWHERE void noise_block(uint64_t key, uint64_t number, uint32_t words[4])
{
    words[0] = (uint32_t)number;
    words[1] = (uint32_t)(number >> 32);
    words[2] = words[3] = 0;
    philox(words, key);
}

ANYWHERE float noise_uniform(uint32_t word)
{
    return (float)(word >> 8) * 0x1p-24f;
}

/* sqrt(-2 ln(1 - u)). With 1 - u = m 2^e and s = (m - 1) / (m + 1), ln m is 2 (s + s^3/3 + ...). */
ANYWHERE float noise_radius(uint32_t word)
{
    float m = 1 - noise_uniform(word);
    int32_t bits;
    memcpy(&bits, &m, sizeof bits);
    int32_t exponent = (bits - SQRT_HALF_BITS) >> 23;
    bits -= exponent * (1 << 23);
    memcpy(&m, &bits, sizeof m);
    float s = (m - 1) / (m + 1);
    return sqrtf(fmaf((float)exponent, MINUS_TWO_LN2, s * noise_series(radius_series, s * s)));
}

/* Box and Muller's pair: the radius times the cosine and the sine of 2 pi v. The series are taken
 * about the nearest right angle. */
ANYWHERE void noise_normals(uint32_t u, uint32_t v, float *first, float *second)
{
    uint32_t quadrant = (v + (1u << 29)) >> 30;
    float angle = (float)(int32_t)(v >> 8 << 10) * RIGHT_ANGLE_PER_WORD, radius = noise_radius(u);
    float sine = radius * (angle * noise_series(noise_sine_series, angle * angle));
    float cosine = radius * noise_series(noise_cosine_series, angle * angle);
    float x = quadrant & 1 ? sine : cosine, y = quadrant & 1 ? cosine : sine;
    *first = (quadrant + 1) & 2 ? -x : x;
    *second = quadrant & 2 ? -y : y;
}

/* One element of a normal field. */
ANYWHERE float noise_normal_at(uint64_t key, uint64_t element)
{
    uint32_t words[4], word = element % NOISE_GROUP / NOISE_LANES;
    float first, second;
    noise_block(key, element / NOISE_GROUP * NOISE_LANES + element % NOISE_LANES, words);
    noise_normals(word < 2 ? words[0] : words[2], word < 2 ? words[1] : words[3], &first, &second);
    return word % 2 ? second : first;
}

/* Cuts any run of elements out of the whole groups that `make` writes. */
static inline void noise_fill(void (*make)(uint64_t key, uint64_t first, size_t groups, float *out),
                              uint64_t key, uint64_t first, size_t count, float *out)
{
    for (size_t taken; count > 0; first += taken, count -= taken, out += taken) {
        size_t skipped = first % NOISE_GROUP, whole = skipped ? 0 : count / NOISE_GROUP;
        if (whole) {
            taken = whole * NOISE_GROUP;
            make(key, first / NOISE_GROUP, whole, out);
        } else {
            float group[NOISE_GROUP];
            taken = count < NOISE_GROUP - skipped ? count : NOISE_GROUP - skipped;
            make(key, first / NOISE_GROUP, 1, group);
            memcpy(out, group + skipped, taken * sizeof(float));
        }
    }
}

void noise_dsp_init_avx2(struct noise_dsp *dsp);
