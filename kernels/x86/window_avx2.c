/* struct window_dsp for AVX2, with the methods for large windows, which AVX-512 uses too. */
#include <string.h>

#define WIDTH 32
#include "kernels/x86/window_median.h"
#include "kernels/x86/window_sums.h"

static inline __m256i load_8_sums(const uint16_t *sums)
{
    return _mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)sums));
}

static inline __m256i running_totals(__m256i values)
{
    values = _mm256_add_epi32(values, _mm256_slli_si256(values, 4));
    values = _mm256_add_epi32(values, _mm256_slli_si256(values, 8));
    __m256i lasts = _mm256_shuffle_epi32(values, 0xff);
    return _mm256_add_epi32(values, _mm256_permute2x128_si256(lasts, lasts, 0x08));
}

/* `carried` is the sum of the next window without its last column. */
void wide_box_avx2(const uint16_t *sums, int size, uint8_t *out, int width)
{
    int first = 0;
    for (int x = 0; x < size - 1; x++)
        first += sums[x];
    __m256i carried = _mm256_set1_epi32(first);
    float share = 1.0f / (float)(size * size);
    for (int x = 0; x < width; x += 8) {
        __m256i leaving = load_8_sums(sums + x);
        __m256i changes =
            running_totals(_mm256_sub_epi32(load_8_sums(sums + x + size - 1), leaving));
        __m256i windows = _mm256_add_epi32(_mm256_add_epi32(changes, leaving), carried);
        store_ints_as_levels(out + x, _mm256_cvtps_epi32(_mm256_cvtepi32_ps(windows) * share));
        carried =
            _mm256_add_epi32(carried, _mm256_permutevar8x32_epi32(changes, _mm256_set1_epi32(7)));
    }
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
            sum = _mm256_add_epi16(sum, load_as_words(first + x * step));
        return sum;
    }
    for (int x = from; x < to; x++)
        sum = _mm256_add_epi16(sum, _mm256_sub_epi16(load_as_words(first + (x + size) * step),
                                                     load_as_words(first + x * step)));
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
        store(below + 1, coarse);
        int bin = bin_of_rank(coarse, rank);
        fine[bin] =
            move_sum(fine[bin], (const uint8_t *)columns + offsetof(struct column, fine) + 16 * bin,
                     size, fine_at[bin], x);
        fine_at[bin] = x;
        out[x] = 16 * bin + bin_of_rank(fine[bin], rank - below[bin]);
    }
}

void median_by_histograms_avx2(const struct median_input *in, uint8_t *out, int width, int height)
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

void window_dsp_init_avx2(struct window_dsp *dsp)
{
    window_dsp_init_sums(dsp);
    dsp->median = median_simd;
}
