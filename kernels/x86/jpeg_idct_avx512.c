/* The JPEG decoder's inverse DCT for AVX-512. A block is two vectors, which word permutations take
 * from zigzag order to the first pass, and from there to the second. No branch depends on it. */
#include <immintrin.h>

#include "kernels/jpeg/arithmetic.h"
#include "kernels/jpeg/dsp.h"
#include "kernels/x86/jpeg_idct.h"

#define FOUR(f, n, ...) \
    f(n, __VA_ARGS__), f(n + 1, __VA_ARGS__), f(n + 2, __VA_ARGS__), f(n + 3, __VA_ARGS__)
#define SET_SIXTEEN(...) _mm512_setr_epi32(__VA_ARGS__)

/* The constant whose i-th 32 bits are f(i, ...). */
#define TABLE(f, ...)                                                                      \
    SET_SIXTEEN(FOUR(f, 0, __VA_ARGS__), FOUR(f, 4, __VA_ARGS__), FOUR(f, 8, __VA_ARGS__), \
                FOUR(f, 12, __VA_ARGS__))

/* A block's steps each wait for the one before, so each is taken for several blocks in turn. */
#define TOGETHER 4
#define FOR_EACH(i, count) _Pragma("GCC unroll 4") for (int(i) = 0; (i) < (count); (i)++)

struct block {
    __m512i half[2];
};

/* For each output of a pass, which half of its four results holds it. */
static const uint8_t output_at[8] = {0, 1, 4, 5, 7, 6, 3, 2};

/* Where the first pass leaves a value, among the 64 words of a block. */
UNROLLED int word_after_columns(int row, int column)
{
    int at = output_at[row];
    return at / 4 * 32 + at % 2 * 16 + 2 * column + at / 2 % 2;
}

/* The words of a pass's inputs: for each of its eight lines 0 and 4, and then 2 and 6; or if `odd`,
 * 1 and 5, and then 3 and 7. */
UNROLLED int pick_inputs(int i, bool odd, bool rows)
{
    int line = i % 8, input = odd + i / 8 * 2;
    if (rows)
        return word_after_columns(line, input) | word_after_columns(line, input + 4) << 16;
    return place[input][line] | place[input + 4][line] << 16;
}

/* By output, the factors of inputs 0, 2, 4 and 6. */
static const int16_t even_factors[4][4] = {{8192, 10703, 8192, 4433},
                                           {8192, 4433, -8192, -10704},
                                           {8192, -4433, -8192, 10704},
                                           {8192, -10703, 8192, -4433}};

/* For outputs `first` and `first` + 1, of inputs whose halves may have been `swapped`. */
UNROLLED int pick_factors(int i, const int16_t factors[4][4], int first, bool swapped)
{
    const int16_t *of = factors[first + i / 8] + (i / 8 ^ swapped);
    return (int)((uint16_t)of[0] | (uint32_t)of[2] << 16);
}

/* Each half of the inputs goes to two outputs, so it is wanted in both halves. */
UNROLLED __m512i weigh(__m512i inputs, const int16_t factors[4][4], int first, int bias)
{
    __m512i straight = TABLE(pick_factors, factors, first, false);
    __m512i sum = bias ? _mm512_dpwssd_epi32(_mm512_set1_epi32(bias), inputs, straight)
                       : _mm512_madd_epi16(inputs, straight);
    return _mm512_dpwssd_epi32(sum, _mm512_shuffle_i32x4(inputs, inputs, 0x4e),
                               TABLE(pick_factors, factors, first, true));
}

/* The 16 bits from bit `shift` of each, side by side. */
UNROLLED __m512i join_words(__m512i low, __m512i high, int shift)
{
    high = shift == 16 ? high : _mm512_slli_epi32(high, 16 - shift);
    return _mm512_mask_blend_epi16(0xaaaaaaaa, _mm512_srli_epi32(low, shift), high);
}

/* jpeg_idct_pass down all columns, or along all `rows`, where it leaves 2 bits yet to be dropped.
 */
UNROLLED void idct_pass(struct block *blocks, int count, bool rows)
{
    int bias = rows ? 257 << (JPEG_ROW_SHIFT - 1) : 1 << (JPEG_COLUMN_SHIFT - 1);
    __m512i evens[TOGETHER], odds[TOGETHER];
    FOR_EACH(i, count)
    {
        const __m512i *in = blocks[i].half;
        evens[i] = _mm512_permutex2var_epi16(in[0], TABLE(pick_inputs, 0, rows), in[1]);
        odds[i] = _mm512_permutex2var_epi16(in[0], TABLE(pick_inputs, 1, rows), in[1]);
    }
    FOR_EACH(half, 2)
    {
        __m512i even[TOGETHER], odd[TOGETHER];
        FOR_EACH(i, count)
        {
            even[i] = weigh(evens[i], even_factors, 2 * half, bias);
            odd[i] = weigh(odds[i], odd_factors, 2 * half, 0);
        }
        FOR_EACH(i, count)
        {
            __m512i near = _mm512_add_epi32(even[i], odd[i]),
                    far = _mm512_sub_epi32(even[i], odd[i]);
            blocks[i].half[half] = join_words(near, far, rows ? 16 : JPEG_COLUMN_SHIFT);
        }
    }
}

/* From dequantised coefficients to levels that are not yet clamped, and laid out as after the first
 * pass, but transposed. */
UNROLLED void transform(struct block *blocks, int count)
{
    idct_pass(blocks, count, false);
    idct_pass(blocks, count, true);
    FOR_EACH(i, count)
    FOR_EACH(half, 2)
    blocks[i].half[half] = _mm512_srai_epi16(blocks[i].half[half], JPEG_ROW_SHIFT - 16);
}

UNROLLED struct block load_block(const void *from)
{
    return (struct block){{_mm512_loadu_si512(from), _mm512_loadu_si512((const char *)from + 64)}};
}

UNROLLED void clear_block(int16_t *block)
{
    _mm512_storeu_si512(block, _mm512_setzero_si512());
    _mm512_storeu_si512(block + 32, _mm512_setzero_si512());
}

UNROLLED struct block dequantise(struct block block, struct block scales)
{
    return (struct block){{_mm512_mullo_epi16(block.half[0], scales.half[0]),
                           _mm512_mullo_epi16(block.half[1], scales.half[1])}};
}

/* Where a level lies among the packed bytes of two blocks side by side. */
UNROLLED int byte_of_level(int row, int x)
{
    int word = word_after_columns(x % 8, row);
    return x / 8 * 64 + word % 32 / 8 * 16 + word / 32 * 8 + word % 8;
}

UNROLLED int pick_levels(int i, int first_row)
{
    int row = first_row + i / 4, x = i % 4 * 4;
    return byte_of_level(row, x) | byte_of_level(row, x + 1) << 8 |
           byte_of_level(row, x + 2) << 16 | byte_of_level(row, x + 3) << 24;
}

UNROLLED void store_four_rows(uint8_t *out, ptrdiff_t stride, __m512i rows)
{
    _mm_storeu_si128((__m128i *)out, _mm512_castsi512_si128(rows));
    _mm_storeu_si128((__m128i *)(out + stride), _mm512_extracti32x4_epi32(rows, 1));
    _mm_storeu_si128((__m128i *)(out + 2 * stride), _mm512_extracti32x4_epi32(rows, 2));
    _mm_storeu_si128((__m128i *)(out + 3 * stride), _mm512_extracti32x4_epi32(rows, 3));
}

UNROLLED void store_two_rows(uint8_t *out, ptrdiff_t stride, __m512i rows)
{
    _mm256_storeu_si256((__m256i *)out, _mm512_castsi512_si256(rows));
    _mm256_storeu_si256((__m256i *)(out + stride), _mm512_extracti64x4_epi64(rows, 1));
}

/* Of two or four blocks. */
UNROLLED void store_levels(uint8_t *out, ptrdiff_t stride, const struct block *blocks, int count)
{
    __m512i packed[TOGETHER], pairs[TOGETHER / 2];
    FOR_EACH(i, count)
    packed[i] = _mm512_packus_epi16(blocks[i].half[0], blocks[i].half[1]);
    FOR_EACH(half, 2)
    {
        FOR_EACH(i, count / 2)
        pairs[i] = _mm512_permutex2var_epi8(packed[2 * i], TABLE(pick_levels, 4 * half),
                                            packed[2 * i + 1]);
        uint8_t *top = out + 4 * half * stride;
        if (count == 2) {
            store_four_rows(top, stride, pairs[0]);
            continue;
        }
        __m512i upper = _mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11);
        __m512i lower = _mm512_setr_epi64(4, 5, 12, 13, 6, 7, 14, 15);
        store_two_rows(top, stride, _mm512_permutex2var_epi64(pairs[0], upper, pairs[1]));
        store_two_rows(top + 2 * stride, stride,
                       _mm512_permutex2var_epi64(pairs[0], lower, pairs[1]));
    }
}

/* Blocks `first` and on. If there is one fewer than `count`, the last is taken twice. */
UNROLLED void idct_some(uint8_t *out, ptrdiff_t stride, struct jpeg_blocks from, int first,
                        int count, const uint16_t *quantisers)
{
    struct block blocks[TOGETHER];
    FOR_EACH(i, count)
    {
        int16_t *block = from.first + (first / 2 + i / 2) * from.pair_step;
        block += i % 2 && (i < count - 1 || first + i < from.count) ? from.step : 0;
        blocks[i] = dequantise(load_block(block), load_block(quantisers));
        clear_block(block);
    }
    transform(blocks, count);
    store_levels(out + 8 * first, stride, blocks, count);
}

static void idct_avx512(uint8_t *out, ptrdiff_t stride, struct jpeg_blocks blocks,
                        const uint16_t *quantisers)
{
    int n = 0;
    for (; n + 2 < blocks.count; n += TOGETHER)
        idct_some(out, stride, blocks, n, TOGETHER, quantisers);
    if (n < blocks.count)
        idct_some(out, stride, blocks, n, 2, quantisers);
}

void jpeg_dsp_init_idct_avx512(struct jpeg_dsp *dsp)
{
    dsp->idct = idct_avx512;
}
