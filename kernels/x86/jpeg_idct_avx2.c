/* The JPEG decoder's inverse DCT for AVX2. */
#include "kernels/jpeg/arithmetic.h"
#include "kernels/x86/jpeg_avx2.h"
#include "kernels/x86/jpeg_gather_avx2.h"

/* jpeg_idct_pass without its shift. `in` has inputs 0 and 4, 2 and 6, then 1 and 3, 5 and 7 side by
 * side; or if `crossed`, 1 and 5, 3 and 7. */
UNROLLED void idct_pass(__m256i out[8], const __m256i in[4], __m256i bias, bool crossed)
{
    __m256i sum = _mm256_add_epi32(weigh(in[0], 8192, 8192), bias);
    __m256i difference = _mm256_add_epi32(weigh(in[0], 8192, -8192), bias);
    __m256i outer = weigh(in[1], 10703, 4433), inner = weigh(in[1], 4433, -10704);
    __m256i even[4] = {_mm256_add_epi32(sum, outer), _mm256_add_epi32(difference, inner),
                       _mm256_sub_epi32(difference, inner), _mm256_sub_epi32(sum, outer)};
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        __m256i odd =
            _mm256_add_epi32(weigh(in[2], odd_factors[i][0], odd_factors[i][1 + crossed]),
                             weigh(in[3], odd_factors[i][2 - crossed], odd_factors[i][3]));
        out[i] = _mm256_add_epi32(even[i], odd);
        out[7 - i] = _mm256_sub_epi32(even[i], odd);
    }
}

/* The first pass's rounding, for four columns. What column 0 gains here becomes the second pass's
 * rounding and its 128 levels. */
UNROLLED __m256i column_bias(int first_column)
{
    int half = 1 << (JPEG_COLUMN_SHIFT - 1), gain = (257 << (JPEG_ROW_SHIFT - 1)) / 8192;
    int first = half + (first_column == 0 ? gain << JPEG_COLUMN_SHIFT : 0);
    return _mm256_setr_epi32(first, half, half, half, first, half, half, half);
}

UNROLLED void transform_four_columns(__m256i rows[8], const __m256i eights[8], int first)
{
    const int columns[4] = {first, first + 1, first + 2, first + 3};
    __m256i pairs[4] = {gather_rows(eights, 0, 4, columns), gather_rows(eights, 2, 6, columns),
                        gather_rows(eights, 1, 3, columns), gather_rows(eights, 5, 7, columns)};
    idct_pass(rows, pairs, column_bias(first), false);
}

UNROLLED void shift_and_pack(__m256i out[4], const __m256i in[8], int shift)
{
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        out[i] = _mm256_packs_epi32(_mm256_srai_epi32(in[2 * i], shift),
                                    _mm256_srai_epi32(in[2 * i + 1], shift));
}

/* Each of `rows` gets columns 0 and 4, 1 and 5, 2 and 6, 3 and 7 side by side. */
UNROLLED void transform_columns(__m256i rows[8], const __m256i eights[8])
{
    __m256i left[8], right[8];
    transform_four_columns(left, eights, 0);
    transform_four_columns(right, eights, 4);
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++)
        rows[i] = _mm256_blend_epi16(_mm256_srli_epi32(left[i], JPEG_COLUMN_SHIFT),
                                     _mm256_slli_epi32(right[i], 16 - JPEG_COLUMN_SHIFT), 0xaa);
}

/* Each of `levels` gets four rows of one column, then of the next. */
UNROLLED void transform_four_rows(__m256i levels[4], const __m256i rows[4])
{
    __m256i upper_low = _mm256_unpacklo_epi32(rows[0], rows[1]);
    __m256i upper_high = _mm256_unpackhi_epi32(rows[0], rows[1]);
    __m256i lower_low = _mm256_unpacklo_epi32(rows[2], rows[3]);
    __m256i lower_high = _mm256_unpackhi_epi32(rows[2], rows[3]);
    __m256i pairs[4] = {
        _mm256_unpacklo_epi64(upper_low, lower_low), _mm256_unpacklo_epi64(upper_high, lower_high),
        _mm256_unpackhi_epi64(upper_low, lower_low), _mm256_unpackhi_epi64(upper_high, lower_high)};
    __m256i columns[8];
    idct_pass(columns, pairs, _mm256_setzero_si256(), true);
    shift_and_pack(levels, columns, JPEG_ROW_SHIFT);
}

UNROLLED void store_two_rows(uint8_t *out, ptrdiff_t stride, __m256i by_block)
{
    __m256i by_row = _mm256_permute4x64_epi64(by_block, 0xd8);
    _mm256_storeu2_m128i((__m128i *)(out + stride), (__m128i *)out, by_row);
}

UNROLLED void store_four_rows(uint8_t *out, ptrdiff_t stride, const __m256i levels[4])
{
    __m256i by_row = _mm256_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15, 0, 4, 8,
                                      12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    __m256i left = _mm256_shuffle_epi8(_mm256_packus_epi16(levels[0], levels[1]), by_row);
    __m256i right = _mm256_shuffle_epi8(_mm256_packus_epi16(levels[2], levels[3]), by_row);
    store_two_rows(out, stride, _mm256_unpacklo_epi32(left, right));
    store_two_rows(out + 2 * stride, stride, _mm256_unpackhi_epi32(left, right));
}

/* Whether all coefficients lie in the first four rows and columns, as in a third of a photo. */
UNROLLED bool is_smooth(const __m256i eights[8])
{
    __m256i rest = eights[4] | eights[5] | eights[6] | eights[7], zero = _mm256_setzero_si256();
    rest |= _mm256_blend_epi16(eights[1], zero, 0x3b); /* 8, 9, 11, 12 and 13 lie inside, */
    rest |= _mm256_blend_epi16(eights[2], zero, 0x06); /* and 17, 18 */
    rest |= _mm256_blend_epi16(eights[3], zero, 0x01); /* and 24 */
    return _mm256_testz_si256(rest, rest);
}

/* idct_pass on inputs 0 and 2, 1 and 3, where the rest are zero. */
UNROLLED void smooth_pass(__m256i out[8], __m256i evens, __m256i odds, __m256i bias)
{
    static const int16_t even_factors[4] = {10703, 4433, -4433, -10703};
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        __m256i even = _mm256_add_epi32(weigh(evens, 8192, even_factors[i]), bias);
        __m256i odd = weigh(odds, odd_factors[i][0], odd_factors[i][1]);
        out[i] = _mm256_add_epi32(even, odd);
        out[7 - i] = _mm256_sub_epi32(even, odd);
    }
}

UNROLLED void transform_smooth(uint8_t *out, ptrdiff_t stride, const __m256i eights[8])
{
    const int columns[4] = {0, 2, 1, 3};
    __m256i values[8], rows[4], levels[4];
    smooth_pass(values, gather_rows(eights, 0, 2, columns), gather_rows(eights, 1, 3, columns),
                column_bias(0));
    shift_and_pack(rows, values, JPEG_COLUMN_SHIFT);
#pragma GCC unroll 2
    for (int i = 0; i < 2; i++) {
        __m256 upper = _mm256_castsi256_ps(rows[2 * i]),
               lower = _mm256_castsi256_ps(rows[2 * i + 1]);
        smooth_pass(values, _mm256_castps_si256(_mm256_shuffle_ps(upper, lower, 0x88)),
                    _mm256_castps_si256(_mm256_shuffle_ps(upper, lower, 0xdd)),
                    _mm256_setzero_si256());
        shift_and_pack(levels, values, JPEG_ROW_SHIFT);
        store_four_rows(out + 4 * i * stride, stride, levels);
    }
}

static void idct_avx2(uint8_t *out, ptrdiff_t stride, struct jpeg_blocks blocks,
                      const uint16_t *quantisers)
{
    __m256i scales[8];
    load_scales(scales, quantisers);
    for (int n = 0; n < blocks.count; n += 2, out += 16) {
        __m256i eights[8], rows[8], levels[4];
        take_two_blocks(eights, blocks, n, scales);
        if (is_smooth(eights)) {
            transform_smooth(out, stride, eights);
            continue;
        }
        transform_columns(rows, eights);
        transform_four_rows(levels, rows);
        store_four_rows(out, stride, levels);
        transform_four_rows(levels, rows + 4);
        store_four_rows(out + 4 * stride, stride, levels);
    }
}

static inline int add_across(__m256i values)
{
    __m128i sum =
        _mm_add_epi32(_mm256_castsi256_si128(values), _mm256_extracti128_si256(values, 1));
    sum = _mm_add_epi32(sum, _mm_unpackhi_epi64(sum, sum));
    return _mm_cvtsi128_si32(_mm_add_epi32(sum, _mm_srli_epi64(sum, 32)));
}

static bool norm_is_small(const int16_t *block, const uint16_t *quantisers)
{
    __m256i squares = _mm256_setzero_si256(), overflow = squares;
    for (int i = 0; i < 64; i += 16) {
        __m256i size = _mm256_abs_epi16(load(block + i));
        __m256i value = _mm256_min_epu16(_mm256_mullo_epi16(size, load(quantisers + i)),
                                         _mm256_set1_epi16(JPEG_LARGEST_NORM + 1));
        overflow |= _mm256_mulhi_epu16(size, load(quantisers + i));
        squares = _mm256_add_epi32(squares, _mm256_madd_epi16(value, value));
    }
    return _mm256_testz_si256(overflow, overflow) &&
           add_across(squares) <= JPEG_LARGEST_NORM * JPEG_LARGEST_NORM;
}

__attribute__((noinline)) static int exact_reach(const int16_t *block, const uint16_t *quantisers)
{
    if (!norm_is_small(block, quantisers))
        return JPEG_UNREACHABLE;

    __m256i eights[8], rows[8], levels[8], reach = _mm256_setzero_si256();
    for (int i = 0; i < 8; i++)
        eights[i] = _mm256_mullo_epi16(load_halves(block + 8 * i, block + 8 * i),
                                       load_halves(quantisers + 8 * i, quantisers + 8 * i));
    transform_columns(rows, eights);
    transform_four_rows(levels, rows);
    transform_four_rows(levels + 4, rows + 4);
    for (int i = 0; i < 8; i++)
        reach = _mm256_max_epi16(
            reach, _mm256_abs_epi16(_mm256_sub_epi16(levels[i], _mm256_set1_epi16(128))));
    return (uint16_t)~_mm_cvtsi128_si32(_mm_minpos_epu16(~_mm256_castsi256_si128(reach)));
}

static void measure_avx2(uint16_t *reaches, int16_t *blocks, int count,
                         const uint16_t *const *quantisers)
{
    for (int n = 0; n < count; n++, blocks += 64) {
        __m256i parts[4];
        for (int i = 0; i < 4; i++)
            parts[i] = _mm256_madd_epi16(_mm256_abs_epi16(load(blocks + 16 * i)),
                                         load(quantisers[n] + 16 * i));
        __m256i sums = _mm256_adds_epi16(_mm256_packs_epi32(parts[0], parts[1]),
                                         _mm256_packs_epi32(parts[2], parts[3]));
        int sum = add_across(weigh(sums, 1, 1));
        reaches[n] = __builtin_expect(sum <= JPEG_ESTIMATED_SUM, 1)
                         ? JPEG_REACH_ESTIMATE(sum)
                         : exact_reach(blocks, quantisers[n]);
        for (int i = 0; i < 4; i++)
            store(blocks + 16 * i, _mm256_setzero_si256());
    }
}

void jpeg_dsp_init_idct_avx2(struct jpeg_dsp *dsp)
{
    dsp->idct = idct_avx2;
    dsp->measure = measure_avx2;
    jpeg_dsp_init_reduced_avx2(dsp);
}
