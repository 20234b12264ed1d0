/* The JPEG decoder's inverse DCT for NEON. In both passes a lane is a column, so nothing is
 * transposed: the first multiplies rows by numbers, and the second multiplies waves by lanes. */
#include "kernels/arm/neon.h"
#include "kernels/jpeg/arithmetic.h"
#include "kernels/jpeg/dsp.h"

/* jpeg_idct_pass as a matrix: by input, its factors in outputs 0 to 3. Outputs 7 to 4 have the
 * same, but negated for the odd inputs. */
static const int16_t factors[8][4] = {
    {8192, 8192, 8192, 8192},     {11363, 9633, 6437, 2260},   {10703, 4433, -4433, -10703},
    {9633, -2259, -11362, -6436}, {8192, -8192, -8192, 8192},  {6437, -11362, 2261, 9633},
    {4433, -10704, 10704, -4433}, {2260, -6436, 9633, -11363},
};

/* For each coefficient, row by row, its two bytes in the file's order. */
#define AT(place) (0x0100 + 0x0202 * (place))
#define ROW(a, b, c, d, e, f, g, h)                            \
    {                                                          \
        AT(a), AT(b), AT(c), AT(d), AT(e), AT(f), AT(g), AT(h) \
    }
static const uint16_t places[8][8] = {
    ROW(0, 1, 5, 6, 14, 15, 27, 28),     ROW(2, 4, 7, 13, 16, 26, 29, 42),
    ROW(3, 8, 12, 17, 25, 30, 41, 43),   ROW(9, 11, 18, 24, 31, 40, 44, 53),
    ROW(10, 19, 23, 32, 39, 45, 52, 54), ROW(20, 22, 33, 38, 46, 51, 55, 60),
    ROW(21, 34, 37, 47, 50, 56, 59, 61), ROW(35, 36, 48, 49, 57, 58, 62, 63),
};

/* A block's coefficients or quantisers in the file's order: 32 in each half. */
struct block {
    uint8x16x4_t halves[2];
};

SPECIALISED struct block load_block(const void *from)
{
    const uint8_t *bytes = from;
    return (struct block){{vld1q_u8_x4(bytes), vld1q_u8_x4(bytes + 64)}};
}

static inline void clear(int16_t *coefficients)
{
    UNROLL_LOOP
    for (int i = 0; i < 64; i += 8)
        vst1q_s16(coefficients + i, vdupq_n_s16(0));
}

/* Whether all coefficients lie in the first four rows and columns, as in a third of a photo. Of
 * places 8 to 31, those are 8, 9, 11, 12, 13, 17, 18 and 24. */
SPECIALISED bool is_smooth(const struct block *block)
{
    const uint16x8_t outside[3] = {{0, 0, 0xffff, 0, 0, 0, 0xffff, 0xffff},
                                   {0xffff, 0, 0, 0xffff, 0xffff, 0xffff, 0xffff, 0xffff},
                                   {0, 0xffff, 0xffff, 0xffff, 0xffff, 0xffff, 0xffff, 0xffff}};
    const uint8x16_t *early = block->halves[0].val, *late = block->halves[1].val;
    uint8x16_t rest = late[0] | late[1] | late[2] | late[3];
    UNROLL_LOOP
    for (int i = 0; i < 3; i++)
        rest |= early[i + 1] & vreinterpretq_u8_u16(outside[i]);
    return vmaxvq_u32(vreinterpretq_u32_u8(rest)) == 0;
}

/* `side` is 4 for a smooth block, whose other coefficients are not looked at, or else 8. */
SPECIALISED int16x8_t row_of(const struct block *block, int row, int side)
{
    uint8x16_t from = vreinterpretq_u8_u16(vld1q_u16(places[row]));
    if (row == 7)
        return vreinterpretq_s16_u8(vqtbl4q_u8(block->halves[1], from - 64));
    uint8x16_t early = vqtbl4q_u8(block->halves[0], from);
    if (row == 0 || side == 4)
        return vreinterpretq_s16_u8(early);
    return vreinterpretq_s16_u8(vqtbx4q_u8(early, block->halves[1], from - 64));
}

/* What the blocks of a call share. */
struct constants {
    int16x8_t scales[8]; /* the quantisers, row by row */
    int16x4_t waves[8];
};

SPECIALISED void constants_init(struct constants *constants, const uint16_t *quantisers)
{
    struct block block = load_block(quantisers);
    UNROLL_LOOP
    for (int i = 0; i < 8; i++) {
        constants->scales[i] = row_of(&block, i, 8);
        constants->waves[i] = vld1_s16(factors[i]);
    }
}

/* Makes the first pass's rows `output` and 7 - `output`. A lane's number has to be a literal. */
#define MIX_ROWS(output)                                                        \
    do {                                                                        \
        int32x4_t sums[2] = {vmull_lane_s16(in[0], waves[0], output),           \
                             vmull_lane_s16(in[1], waves[1], output)};          \
        UNROLL_LOOP                                                             \
        for (int i = 2; i < side; i++)                                          \
            sums[i % 2] = vmlal_lane_s16(sums[i % 2], in[i], waves[i], output); \
        out[output] = vrshrn_n_s32(sums[0] + sums[1], JPEG_COLUMN_SHIFT);       \
        out[7 - (output)] = vrshrn_n_s32(sums[0] - sums[1], JPEG_COLUMN_SHIFT); \
    } while (0)

/* The first pass, for the left or the right four columns. */
SPECIALISED void transform_columns(const int16x4_t waves[8], int16x4_t out[8],
                                   const int16x8_t rows[8], int side, bool right)
{
    int16x4_t in[8];
    UNROLL_LOOP
    for (int i = 0; i < side; i++)
        in[i] = right ? vget_high_s16(rows[i]) : vget_low_s16(rows[i]);
    MIX_ROWS(0);
    MIX_ROWS(1);
    MIX_ROWS(2);
    MIX_ROWS(3);
}

/* The second pass, which has dropped only 16 bits so far. Gives columns 0, 1, 2, 3, 7, 6, 5, 4. */
SPECIALISED int16x8_t transform_row(const int16x4_t waves[8], int16x4_t left, int16x4_t right,
                                    int side)
{
    int32x4_t even = vmull_lane_s16(waves[0], left, 0);
    int32x4_t odd = vmull_lane_s16(waves[1], left, 1);
    even = vmlal_lane_s16(even, waves[2], left, 2);
    odd = vmlal_lane_s16(odd, waves[3], left, 3);
    if (side == 8) {
        even = vmlal_lane_s16(even, waves[4], right, 0);
        odd = vmlal_lane_s16(odd, waves[5], right, 1);
        even = vmlal_lane_s16(even, waves[6], right, 2);
        odd = vmlal_lane_s16(odd, waves[7], right, 3);
    }
    return vsubhn_high_s32(vaddhn_s32(even, odd), even, odd);
}

SPECIALISED void transform(const struct constants *constants, int16x8_t rows[8],
                           const struct block *block, int side)
{
    const int16x4_t *waves = constants->waves;
    int16x4_t left[8], right[8] = {0};
    UNROLL_LOOP
    for (int y = 0; y < side; y++)
        rows[y] = vmulq_s16(row_of(block, y, side), constants->scales[y]);
    transform_columns(waves, left, rows, side, false);
    if (side == 8)
        transform_columns(waves, right, rows, side, true);
    UNROLL_LOOP
    for (int y = 0; y < 8; y++)
        rows[y] = transform_row(waves, left[y], right[y], side);
}

SPECIALISED void put_block(const struct constants *constants, uint8_t *out, ptrdiff_t stride,
                           const struct block *block, int side)
{
    const uint8x16_t order = {0, 1, 2, 3, 7, 6, 5, 4, 8, 9, 10, 11, 15, 14, 13, 12};
    int16x8_t rows[8];
    transform(constants, rows, block, side);
    UNROLL_LOOP
    for (int y = 0; y < 8; y += 2, out += 2 * stride) {
        int8x16_t two = vqrshrn_high_n_s16(vqrshrn_n_s16(rows[y], JPEG_ROW_SHIFT - 16), rows[y + 1],
                                           JPEG_ROW_SHIFT - 16);
        uint8x16_t levels = vqtbl1q_u8(vreinterpretq_u8_s8(two) ^ 128, order);
        vst1_u8(out, vget_low_u8(levels));
        vst1_u8(out + stride, vget_high_u8(levels));
    }
}

static void idct_neon(uint8_t *out, ptrdiff_t stride, struct jpeg_blocks blocks,
                      const uint16_t *quantisers)
{
    struct constants constants;
    constants_init(&constants, quantisers);
    for (int n = 0; n < blocks.count; n++, out += 8) {
        int16_t *coefficients = blocks.first + n / 2 * blocks.pair_step + n % 2 * blocks.step;
        struct block block = load_block(coefficients);
        clear(coefficients);
        if (is_smooth(&block))
            put_block(&constants, out, stride, &block, 4);
        else
            put_block(&constants, out, stride, &block, 8);
    }
}

/* Absolute values, cut off at `most`. */
static inline uint16x8_t sizes_of(const int16_t *coefficients, uint16_t most)
{
    return vminq_u16(vreinterpretq_u16_s16(vabsq_s16(vld1q_s16(coefficients))), vdupq_n_u16(most));
}

static bool norm_is_small(const int16_t *coefficients, const uint16_t *quantisers)
{
    uint16x8_t most = vdupq_n_u16(JPEG_LARGEST_NORM + 1);
    uint32x4_t squares = vdupq_n_u32(0);
    for (int i = 0; i < 64; i += 8) {
        uint16x8_t sizes = sizes_of(coefficients + i, JPEG_LARGEST_NORM + 1);
        uint16x8_t scales = vld1q_u16(quantisers + i);
        uint16x4_t low = vqmovn_u32(vmull_u16(vget_low_u16(sizes), vget_low_u16(scales)));
        uint16x8_t values = vminq_u16(vqmovn_high_u32(low, vmull_high_u16(sizes, scales)), most);
        squares = vmlal_u16(squares, vget_low_u16(values), vget_low_u16(values));
        squares = vmlal_high_u16(squares, values, values);
    }
    return vaddvq_u32(squares) <= JPEG_LARGEST_NORM * JPEG_LARGEST_NORM;
}

__attribute__((noinline)) static int exact_reach(const int16_t *coefficients,
                                                 const uint16_t *quantisers)
{
    if (!norm_is_small(coefficients, quantisers))
        return JPEG_UNREACHABLE;
    struct block block = load_block(coefficients);
    struct constants constants;
    constants_init(&constants, quantisers);
    int16x8_t rows[8], reach = vdupq_n_s16(0);
    transform(&constants, rows, &block, 8);
    UNROLL_LOOP
    for (int y = 0; y < 8; y++)
        reach = vmaxq_s16(reach, vabsq_s16(vrshrq_n_s16(rows[y], JPEG_ROW_SHIFT - 16)));
    return vmaxvq_s16(reach);
}

static void measure_neon(uint16_t *reaches, int16_t *blocks, int count,
                         const uint16_t *const *quantisers)
{
    for (int n = 0; n < count; n++, blocks += 64) {
        uint32x4_t low = vdupq_n_u32(0), high = low;
        UNROLL_LOOP
        for (int i = 0; i < 64; i += 8) {
            uint16x8_t sizes = sizes_of(blocks + i, JPEG_ESTIMATED_SUM + 1);
            uint16x8_t scales = vld1q_u16(quantisers[n] + i);
            low = vmlal_u16(low, vget_low_u16(sizes), vget_low_u16(scales));
            high = vmlal_high_u16(high, sizes, scales);
        }
        uint64_t sum = vaddlvq_u32(low + high);
        reaches[n] = __builtin_expect(sum <= JPEG_ESTIMATED_SUM, 1)
                         ? JPEG_REACH_ESTIMATE((int)sum)
                         : exact_reach(blocks, quantisers[n]);
        clear(blocks);
    }
}

void jpeg_dsp_init_idct_neon(struct jpeg_dsp *dsp)
{
    dsp->idct = idct_neon;
    dsp->measure = measure_neon;
}
