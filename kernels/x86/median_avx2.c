/* Medians by three methods, whose costs grow ever more slowly with the window: sorting networks, a
 * search bit by bit, and histograms. */
#include <string.h>

#include "kernels/window/dsp.h"
#include "kernels/x86/lanes_avx2.h"

#define MAX_SEARCHED 11

#define least _mm256_min_epu8
#define greatest _mm256_max_epu8

static inline void order(__m256i *values, int first, int second)
{
    __m256i low = least(values[first], values[second]);
    values[second] = greatest(values[first], values[second]);
    values[first] = low;
}

/* Three or five. The compiler drops the comparisons whose results are not used. */
static inline void sort(__m256i *values, int count)
{
    order(values, 0, 1);
    if (count == 3) {
        order(values, 1, 2);
        order(values, 0, 1);
        return;
    }
    order(values, 3, 4);
    order(values, 2, 4);
    order(values, 2, 3);
    order(values, 0, 3);
    order(values, 0, 2);
    order(values, 1, 4);
    order(values, 1, 3);
    order(values, 1, 2);
}

static inline void load_sorted(__m256i *values, const uint8_t *from, ptrdiff_t step, int count)
{
    for (int i = 0; i < count; i++)
        values[i] = load_32(from + i * step);
    sort(values, count);
}

/* In a square that is sorted both ways, the median is that of three values: the median of the
 * rising diagonal, the greatest of the diagonal before it and the least of the one after it. */
__attribute__((always_inline)) static inline __m256i
median_of_sorted_columns(const uint8_t *ranks, ptrdiff_t stride, int size)
{
    __m256i diagonal[5], three[3] = {_mm256_setzero_si256(), _mm256_set1_epi8(-1)};
#pragma GCC unroll 5
    for (int y = 0; y < size; y++) {
        __m256i row[5];
        load_sorted(row, ranks + y * stride, 1, size);
        diagonal[y] = row[size - 1 - y];
        if (y < size - 1)
            three[0] = greatest(three[0], row[size - 2 - y]);
        if (y > 0)
            three[1] = least(three[1], row[size - y]);
    }
    sort(diagonal, size);
    three[2] = diagonal[size / 2];
    sort(three, 3);
    return three[1];
}

__attribute__((always_inline)) static inline void
by_sorting(const struct median_input *in, int size, uint8_t *out, int width, int height)
{
    uint8_t *ranks = in->scratch;
    ptrdiff_t stride = in->stride, pitch = ((ptrdiff_t)width + size + 63) / 32 * 32;
    for (int y = 0; y < height; y++, out += width) {
        const uint8_t *top = in->levels + y * stride;
        for (int x = 0; x < width + size - 1; x += 32) {
            __m256i column[5];
            load_sorted(column, top + x, stride, size);
            for (int i = 0; i < size; i++)
                store_32(ranks + i * pitch + x, column[i]);
        }
        for (int x = 0; x < width; x += 32)
            store_32(out + x, median_of_sorted_columns(ranks + x, pitch, size));
    }
}

/* The greatest level that at most half of the window lies below. Levels have their top bit flipped,
 * so that signed comparisons order them. */
__attribute__((always_inline)) static inline __m256i search(const uint8_t *corner, ptrdiff_t stride,
                                                            int size)
{
    __m256i found = _mm256_set1_epi8(-128);
    for (int bit = 128; bit; bit >>= 1) {
        __m256i trial = _mm256_xor_si256(found, _mm256_set1_epi8((char)bit));
        __m256i room = _mm256_set1_epi8((char)(size * size / 2));
#pragma GCC unroll 1
        for (int y = 0; y < size; y++) {
            __m256i below = _mm256_setzero_si256();
            for (int x = 0; x < size; x++)
                below = _mm256_sub_epi8(below,
                                        _mm256_cmpgt_epi8(trial, load_32(corner + y * stride + x)));
            room = _mm256_sub_epi8(room, below);
        }
        found = _mm256_blendv_epi8(trial, found, room);
    }
    return _mm256_xor_si256(found, _mm256_set1_epi8(-128));
}

__attribute__((always_inline)) static inline void
by_searching(const struct median_input *in, int size, uint8_t *out, int width, int height)
{
    uint8_t *levels = in->levels;
    ptrdiff_t stride = in->stride;
    for (ptrdiff_t i = 0; i < (height + size - 1) * stride; i++)
        levels[i] ^= 128;
    for (int y = 0; y < height; y++, out += width)
        for (int x = 0; x < width; x += 32)
            store_32(out + x, search(levels + y * stride + x, stride, size));
}

/* Perreault and Hebert's histograms of columns, by the high four bits of a level and then by the
 * low four. They are cumulative here, so that one comparison finds a rank. */
struct column {
    uint8_t coarse[16], fine[16][16];
};
_Static_assert(sizeof(struct column) <= MEDIAN_SCRATCH_PER_COLUMN, "the scratch holds columns");

static inline void tally(uint8_t counts[16], int bin, int change)
{
    static const uint8_t steps[2][32] = {{[16 ... 31] = 255}, {[16 ... 31] = 1}};
    __m128i step = _mm_loadu_si128((const __m128i *)(steps[change > 0] + 16 - bin));
    _mm_storeu_si128((__m128i *)counts, _mm_add_epi8(_mm_loadu_si128((__m128i *)counts), step));
}

static inline void tally_row(struct column *columns, const uint8_t *levels, int count, int change)
{
    for (int x = 0; x < count; x++) {
        int level = levels[x];
        tally(columns[x].coarse, level >> 4, change);
        tally(columns[x].fine[level >> 4], level & 15, change);
    }
}

static inline int bin_of_rank(__m256i counts, int rank)
{
    __m256i beyond = _mm256_subs_epu16(counts, _mm256_set1_epi16((short)rank));
    return __builtin_popcount(
               _mm256_movemask_epi8(_mm256_cmpeq_epi16(beyond, _mm256_setzero_si256()))) /
           2;
}

/* Moves a window's sum of one histogram from column `from` to `to`, or starts afresh if that is
 * less work. `first` is the histogram of column 0. */
static inline __m256i move_sum(__m256i sum, const uint8_t *first, int size, int from, int to)
{
    const ptrdiff_t step = sizeof(struct column);
    if (2 * (to - from) > size) {
        sum = _mm256_setzero_si256();
        for (int x = to; x < to + size; x++)
            sum = _mm256_add_epi16(sum, load_16_levels(first + x * step));
        return sum;
    }
    for (int x = from; x < to; x++)
        sum = _mm256_add_epi16(sum, _mm256_sub_epi16(load_16_levels(first + (x + size) * step),
                                                     load_16_levels(first + x * step)));
    return sum;
}

static void row_by_histograms(const struct column *columns, int size, uint8_t *out, int width)
{
    __m256i coarse = _mm256_setzero_si256(), fine[16] = {0};
    uint16_t below[17] = {0};
    int fine_at[16], rank = size * size / 2;
    for (int bin = 0; bin < 16; bin++)
        fine_at[bin] = -size;
    for (int x = 0; x < width; x++) {
        coarse = move_sum(coarse, (const uint8_t *)columns, size, x ? x - 1 : -size, x);
        store_32(below + 1, coarse);
        int bin = bin_of_rank(coarse, rank);
        fine[bin] =
            move_sum(fine[bin], (const uint8_t *)columns + offsetof(struct column, fine) + 16 * bin,
                     size, fine_at[bin], x);
        fine_at[bin] = x;
        out[x] = 16 * bin + bin_of_rank(fine[bin], rank - below[bin]);
    }
}

static void by_histograms(const struct median_input *in, uint8_t *out, int width, int height)
{
    struct column *columns = in->scratch;
    int size = in->size, count = width + size - 1;
    memset(columns, 0, count * sizeof(*columns));
    for (int y = 0; y < size - 1; y++)
        tally_row(columns, in->levels + y * in->stride, count, 1);
    for (int y = 0; y < height; y++, out += width) {
        tally_row(columns, in->levels + (y + size - 1) * in->stride, count, 1);
        row_by_histograms(columns, size, out, width);
        tally_row(columns, in->levels + y * in->stride, count, -1);
    }
}

void median_avx2(const struct median_input *in, uint8_t *out, int width, int height)
{
    if (in->size == 3)
        by_sorting(in, 3, out, width, height);
    else if (in->size == 5)
        by_sorting(in, 5, out, width, height);
    else if (in->size == 7) /* the commonest of the rest, unrolled */
        by_searching(in, 7, out, width, height);
    else if (in->size <= MAX_SEARCHED)
        by_searching(in, in->size, out, width, height);
    else
        by_histograms(in, out, width, height);
}
