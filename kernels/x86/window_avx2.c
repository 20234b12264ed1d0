/* The linear filters of kernels/window/dsp.h. */
#include "kernels/window/dsp.h"
#include "kernels/x86/lanes_avx2.h"

#define MAX_NARROW_BOX 15 /* whose sums fit in 16 bits */

static void widen(const uint8_t *levels, float *out, int width)
{
    for (int x = 0; x < width; x += 16) {
        _mm256_storeu_ps(out + x, load_8_floats(levels + x));
        _mm256_storeu_ps(out + x + 8, load_8_floats(levels + x + 8));
    }
}

static inline void sum_vectors(const struct terms *terms, ptrdiff_t x, int vectors, __m256 *sums)
{
    for (int i = 0; i < vectors; i++)
        sums[i] = _mm256_setzero_ps();
    for (int t = 0; t < terms->count; t++) {
        __m256 weight = _mm256_set1_ps(terms->weights[t]);
        const float *row = terms->rows[t] + x;
        for (int i = 0; i < vectors; i++)
            sums[i] = _mm256_fmadd_ps(weight, _mm256_loadu_ps(row + 8 * i), sums[i]);
    }
}

static inline void store_floats(const struct terms *terms, ptrdiff_t x, int vectors, float *out)
{
    __m256 sums[8];
    sum_vectors(terms, x, vectors, sums);
    for (int i = 0; i < vectors; i++)
        _mm256_storeu_ps(out + x + 8 * i, sums[i]);
}

/* Eight sums at a time hide the latency of a multiply-add. */
static void sum_to_floats(const struct terms *terms, float *out, int width)
{
    int x = 0;
    for (; x + 32 < width; x += 64)
        store_floats(terms, x, 8, out);
    if (x < width)
        store_floats(terms, x, 4, out);
}

static inline void store_levels(const struct terms *terms, ptrdiff_t x, int vectors, uint8_t *out)
{
    __m256 sums[8];
    __m256i rounded[8];
    sum_vectors(terms, x, vectors, sums);
    if (terms->halves_up)
        for (int i = 0; i < vectors; i++)
            sums[i] = _mm256_floor_ps(sums[i] + 0.5f);
    for (int i = 0; i < vectors; i++)
        rounded[i] = _mm256_cvtps_epi32(sums[i]);
    for (int i = 0; i < vectors; i += 4)
        store_32(out + x + 8 * i, join_runs(rounded + i));
}

static void sum_to_levels(const struct terms *terms, uint8_t *out, int width)
{
    int x = 0;
    for (; x + 32 < width; x += 64)
        store_levels(terms, x, 8, out);
    if (x < width)
        store_levels(terms, x, 4, out);
}

static void slide(uint16_t *sums, const uint8_t *entering, const uint8_t *leaving, int width)
{
    for (int x = 0; x < width; x += 16) {
        __m256i change =
            _mm256_sub_epi16(load_16_levels(entering + x), load_16_levels(leaving + x));
        store_32(sums + x, _mm256_add_epi16(load_32(sums + x), change));
    }
}

/* An odd area has no ties, and this reciprocal divides every sum that can occur exactly. */
static void narrow_box(const uint16_t *sums, int size, uint8_t *out, int width)
{
    int area = size * size, bits = 31 - __builtin_clz(area);
    __m256i reciprocal = _mm256_set1_epi16((short)((1 << (16 + bits)) / area + 1));
    __m128i shift = _mm_cvtsi32_si128(bits);
    for (int x = 0; x < width; x += 32) {
        __m256i low = _mm256_set1_epi16((short)(area / 2)), high = low;
        for (const uint16_t *column = sums + x; column < sums + x + size; column++) {
            low = _mm256_add_epi16(low, load_32(column));
            high = _mm256_add_epi16(high, load_32(column + 16));
        }
        low = _mm256_srl_epi16(_mm256_mulhi_epu16(low, reciprocal), shift);
        high = _mm256_srl_epi16(_mm256_mulhi_epu16(high, reciprocal), shift);
        store_32(out + x, _mm256_permute4x64_epi64(_mm256_packus_epi16(low, high), 0xd8));
    }
}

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
static void wide_box(const uint16_t *sums, int size, uint8_t *out, int width)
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
        store_8_levels(out + x, _mm256_cvtps_epi32(_mm256_cvtepi32_ps(windows) * share));
        carried =
            _mm256_add_epi32(carried, _mm256_permutevar8x32_epi32(changes, _mm256_set1_epi32(7)));
    }
}

static void box(const uint16_t *sums, int size, uint8_t *out, int width)
{
    (size > 1 && size <= MAX_NARROW_BOX ? narrow_box : wide_box)(sums, size, out, width);
}

void window_dsp_init_avx2(struct window_dsp *dsp)
{
    *dsp = (struct window_dsp){widen, sum_to_floats, sum_to_levels, slide, box, median_avx2};
}
