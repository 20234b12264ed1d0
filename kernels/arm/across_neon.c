/* The horizontal pass. A lane holds an output, and sdot takes a "quad" of four taps at once. It
 * multiplies signed bytes, so a weight is split into three of them, and levels lose 128:
 *
 *     sum(level * weight) = sum((level - 128) * weight) + 128 * sum(weight) */
#include <string.h>

#include "kernels/arm/dsp.h"
#include "kernels/arm/neon.h"

/* across.method */
enum {
    ACROSS_NEAR, /* one load of 16 bytes has a quad for four outputs: ratios up to about 4 */
    ACROSS_FAR,  /* each output loads its own */
};

/* Weights' digits in base 256, the lowest first. */
struct quad {
    int8x16_t digits[3];
};

/* Four outputs. across.packed is a row of these. */
struct four {
    int32_t starts[4]; /* the input of each one's first quad */
    int32_t least;     /* of those */
    uint8x16_t places; /* ACROSS_NEAR: where the quads lie in the bytes from `least` on */
    int32x4_t bias;
    struct quad quads[];
};

static inline int quad_count(const struct taps *taps)
{
    return (taps->most + 3) / 4;
}

static inline struct four *four_at(void *packed, int quads, size_t output)
{
    size_t size = sizeof(struct four) + quads * sizeof(struct quad);
    return (struct four *)((char *)packed + output / 4 * size);
}

/* An output near the end starts early, with weights of zero, so that it reads within ROW_SLACK. */
static void place_four(struct four *four, const struct taps *taps, int output)
{
    int32x4_t starts =
        vminq_s32(vld1q_s32(taps->first + output), vdupq_n_s32(taps->inputs - taps->most));
    vst1q_s32(four->starts, starts);
    four->least = vminvq_s32(starts);
    uint32x4_t offsets = vreinterpretq_u32_s32(starts - four->least);
    four->places = vreinterpretq_u8_u32(offsets * 0x01010101 + 0x03020100);
}

/* Four outputs' weights for the input that is `tap` after their starts. */
static int32x4_t weights_at(const struct four *four, const struct taps *taps, int output, int tap)
{
    const int32_t *weights = taps_weights(taps, output);
    int32x4_t early = vld1q_s32(taps->first + output) - vld1q_s32(four->starts);
    if (vmaxvq_s32(early) == 0 && tap < taps->most)
        return vld1q_s32(weights + tap * TAP_GROUP);
    int32_t moved[4];
    for (int i = 0; i < 4; i++) {
        int own = tap - (taps->first[output + i] - four->starts[i]);
        moved[i] = own >= 0 && own < taps->most ? weights[own * TAP_GROUP + i] : 0;
    }
    return vld1q_s32(moved);
}

static void weigh_four(struct four *four, const struct taps *taps, int output)
{
    const uint8x16_t lowest = {0, 16, 32, 48, 4, 20, 36, 52, 8, 24, 40, 56, 12, 28, 44, 60};
    int32x4_t total = vdupq_n_s32(0);
    for (int quad = 0; quad < quad_count(taps); quad++) {
        int8x16x4_t by_tap;
        UNROLL_LOOP
        for (int i = 0; i < 4; i++) {
            int32x4_t weights = weights_at(four, taps, output, 4 * quad + i);
            total += weights;
            by_tap.val[i] = vreinterpretq_s8_s32((weights + 0x8080) ^ 0x8080);
        }
        for (uint8_t digit = 0; digit < 3; digit++)
            four->quads[quad].digits[digit] = vqtbl4q_s8(by_tap, lowest + digit);
    }
    four->bias = total * 128;
}

void plan_across_neon(struct across *across)
{
    const struct taps *taps = &across->taps;
    across->method = ACROSS_NEAR;
    for (int output = 0; output < taps_groups(taps->count) * TAP_GROUP; output += 4) {
        struct four *four = four_at(across->packed, quad_count(taps), output);
        place_four(four, taps, output);
        weigh_four(four, taps, output);
        if (vmaxvq_s32(vld1q_s32(four->starts)) - four->least > 12)
            across->method = ACROSS_FAR;
    }
}

static inline uint32_t load_quad(const uint8_t *levels)
{
    uint32_t quad;
    memcpy(&quad, levels, sizeof quad);
    return quad;
}

/* What stays in registers from row to row. */
struct held {
    const struct four *four;
    ptrdiff_t least;
    uint8x16_t places;
    int32x4_t bias;
    struct quad first;
};

SPECIALISED void add_quad(int method, int32x4_t sums[3], const struct held *held, const uint8_t *in,
                          struct quad quad)
{
    const int32_t *starts = held->four->starts;
    uint8x16_t levels = method == ACROSS_NEAR
                            ? vqtbl1q_u8(vld1q_u8(in + held->least), held->places)
                            : vreinterpretq_u8_u32((uint32x4_t){
                                  load_quad(in + starts[0]), load_quad(in + starts[1]),
                                  load_quad(in + starts[2]), load_quad(in + starts[3])});
    UNROLL_LOOP
    for (int digit = 0; digit < 3; digit++)
        sums[digit] = vdotq_s32(sums[digit], vreinterpretq_s8_u8(levels ^ 128), quad.digits[digit]);
}

/* Eight outputs' sums, without their low 16 bits. */
SPECIALISED int16x8_t eight_sums(int method, int quads, const struct held held[2],
                                 const uint8_t *in)
{
    int32x4_t zero = vdupq_n_s32(0);
    int32x4_t sums[2][3] = {{held[0].bias, zero, zero}, {held[1].bias, zero, zero}};
    int16x8_t tops[2];
    UNROLL_LOOP
    for (int i = 0; i < 2; i++)
        add_quad(method, sums[i], &held[i], in, held[i].first);
    for (ptrdiff_t quad = 1; quad < quads; quad++) {
        UNROLL_LOOP
        for (int i = 0; i < 2; i++)
            add_quad(method, sums[i], &held[i], in + 4 * quad, held[i].four->quads[quad]);
    }
    UNROLL_LOOP
    for (int i = 0; i < 2; i++)
        tops[i] = vreinterpretq_s16_s32(
            vsraq_n_s32(sums[i][2], vsraq_n_s32(sums[i][1], sums[i][0], 8), 8));
    return vuzp1q_s16(tops[0], tops[1]);
}

SPECIALISED void resize_by(int method, int quads, const struct across *across,
                           const uint8_t *const *in, uint8_t *const *out, int rows)
{
    for (ptrdiff_t x = 0; x < across->taps.count; x += 16) {
        struct held held[4];
        UNROLL_LOOP
        for (int i = 0; i < 4; i++) {
            const struct four *four = four_at(across->packed, quads, x + 4 * i);
            held[i] = (struct held){four, four->least, four->places, four->bias, four->quads[0]};
        }
        for (int row = 0; row < rows; row++)
            vst1q_u8(out[row] + x, levels_of_sums(eight_sums(method, quads, held, in[row]),
                                                  eight_sums(method, quads, held + 2, in[row])));
    }
}

void resize_across_neon(const struct across *across, const uint8_t *const *in, uint8_t *const *out,
                        int rows)
{
    int quads = quad_count(&across->taps);
    if (across->method == ACROSS_FAR)
        resize_by(ACROSS_FAR, quads, across, in, out, rows);
    else if (quads == 1)
        resize_by(ACROSS_NEAR, 1, across, in, out, rows);
    else
        resize_by(ACROSS_NEAR, quads, across, in, out, rows);
}
