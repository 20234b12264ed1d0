/* The reduced inverse DCTs for AVX2. They take two blocks at once, one in each half of a vector. */
#include <string.h>

#include "kernels/jpeg/reduced.h"
#include "kernels/x86/jpeg_avx2.h"
#include "kernels/x86/jpeg_gather_avx2.h"

/* jpeg_reduced_pass, adding `levels`. `in` has inputs 0 and 4, 2 and 6, 1 and 3, 5 and 7 side by
 * side. With two outputs, they are given twice. */
UNROLLED void reduced_pass(__m256i out[4], const __m256i in[4], int shift, int halvings, int levels)
{
    shift += halvings;
    /* Negated, since 32768 does not fit 16 bits. */
    __m256i flat = _mm256_sub_epi32(_mm256_set1_epi32((2 * levels + 1) << (shift - 1)),
                                    weigh(in[0], -(8192 << halvings), 0));
    if (halvings == 2) {
        __m256i odd = _mm256_add_epi32(weigh(in[2], 29692, -10426), weigh(in[3], 6967, -5906));
        out[0] = out[2] = _mm256_srai_epi32(_mm256_add_epi32(flat, odd), shift);
        out[1] = out[3] = _mm256_srai_epi32(_mm256_sub_epi32(flat, odd), shift);
        return;
    }
    __m256i bend = weigh(in[1], 15137, -6270);
    __m256i ends = _mm256_add_epi32(flat, bend), middle = _mm256_sub_epi32(flat, bend);
    __m256i outer = _mm256_add_epi32(weigh(in[2], 20995, 7373), weigh(in[3], -4926, -4176));
    __m256i inner = _mm256_add_epi32(weigh(in[2], 8697, -17799), weigh(in[3], 11893, -1730));
    out[0] = _mm256_srai_epi32(_mm256_add_epi32(ends, outer), shift);
    out[1] = _mm256_srai_epi32(_mm256_add_epi32(middle, inner), shift);
    out[2] = _mm256_srai_epi32(_mm256_sub_epi32(middle, inner), shift);
    out[3] = _mm256_srai_epi32(_mm256_sub_epi32(ends, outer), shift);
}

UNROLLED void reduce_columns(__m256i rows[4], const __m256i eights[8], const int columns[4],
                             int halvings)
{
    __m256i pairs[4] = {gather_rows(eights, 0, 0, columns), gather_rows(eights, 2, 6, columns),
                        gather_rows(eights, 1, 3, columns), gather_rows(eights, 5, 7, columns)};
    reduced_pass(rows, pairs, JPEG_COLUMN_SHIFT, halvings, 0);
}

/* Returns four columns of four levels in each half. */
UNROLLED __m256i reduce_blocks(const __m256i eights[8], int halvings)
{
    /* Columns that count for nothing are not fetched. */
    const int evens[4] = {0, 0, halvings == 1 ? 2 : 0, halvings == 1 ? 6 : 0};
    const int odds[4] = {1, 3, 5, 7};
    __m256i even[4], odd[4], rows[4], columns[4];
    reduce_columns(even, eights, evens, halvings);
    reduce_columns(odd, eights, odds, halvings);
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        rows[i] = _mm256_packs_epi32(even[i], odd[i]);
    __m256i upper_even = _mm256_unpacklo_epi32(rows[0], rows[1]);
    __m256i upper_odd = _mm256_unpackhi_epi32(rows[0], rows[1]);
    __m256i lower_even = _mm256_unpacklo_epi32(rows[2], rows[3]);
    __m256i lower_odd = _mm256_unpackhi_epi32(rows[2], rows[3]);
    __m256i pairs[4] = {_mm256_unpacklo_epi64(upper_even, lower_even),
                        _mm256_unpackhi_epi64(upper_even, lower_even),
                        _mm256_unpacklo_epi64(upper_odd, lower_odd),
                        _mm256_unpackhi_epi64(upper_odd, lower_odd)};
    reduced_pass(columns, pairs, JPEG_ROW_SHIFT, halvings, 128);
    return _mm256_packus_epi16(_mm256_packs_epi32(columns[0], columns[1]),
                               _mm256_packs_epi32(columns[2], columns[3]));
}

UNROLLED void store_reduced(uint8_t *out, ptrdiff_t stride, __m256i columns, int side)
{
    __m128i by_row = side == 4 ? _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15)
                               : _mm_setr_epi32(0x05010400, 0, 0, 0);
    __m256i rows = _mm256_shuffle_epi8(columns, _mm256_broadcastsi128_si256(by_row));
    __m128i left = _mm256_castsi256_si128(rows), right = _mm256_extracti128_si256(rows, 1);
    __m128i both[2] = {side == 4 ? _mm_unpacklo_epi32(left, right)
                                 : _mm_unpacklo_epi16(left, right),
                       _mm_unpackhi_epi32(left, right)};
#pragma GCC unroll 4
    for (int y = 0; y < side; y++)
        memcpy(out + y * stride, (const uint8_t *)both + 2 * side * y, 2 * side);
}

UNROLLED void transform(uint8_t *out, ptrdiff_t stride, struct jpeg_blocks blocks,
                        const uint16_t *quantisers, int halvings)
{
    __m256i scales[8], eights[8];
    load_scales(scales, quantisers);
    for (int n = 0; n < blocks.count; n += 2, out += 16 >> halvings) {
        take_two_blocks(eights, blocks, n, scales);
        store_reduced(out, stride, reduce_blocks(eights, halvings), 8 >> halvings);
    }
}

static void half_avx2(uint8_t *out, ptrdiff_t stride, struct jpeg_blocks blocks,
                      const uint16_t *quantisers)
{
    transform(out, stride, blocks, quantisers, 1);
}

static void quarter_avx2(uint8_t *out, ptrdiff_t stride, struct jpeg_blocks blocks,
                         const uint16_t *quantisers)
{
    transform(out, stride, blocks, quantisers, 2);
}

void jpeg_dsp_init_reduced_avx2(struct jpeg_dsp *dsp)
{
    dsp->reduced_idct[0] = half_avx2;
    dsp->reduced_idct[1] = quarter_avx2;
}
