/* Medians at either width, by methods whose costs grow ever more slowly with the window: sorting
 * networks, a search bit by bit, and histograms. */
#pragma once

#include "kernels/window/dsp.h"
#include "kernels/x86/either_width.h"

#define MAX_SEARCHED 11

#define least V(min_epu8)
#define greatest V(max_epu8)

static inline void order(vector *values, int first, int second)
{
    vector low = least(values[first], values[second]);
    values[second] = greatest(values[first], values[second]);
    values[first] = low;
}

/* Three or five. The compiler drops the comparisons whose results are not used. */
static inline void sort(vector *values, int count)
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

static inline void load_sorted(vector *values, const uint8_t *from, ptrdiff_t step, int count)
{
    for (int i = 0; i < count; i++)
        values[i] = load(from + i * step);
    sort(values, count);
}

/* In a square that is sorted both ways, the median is that of three values: the median of the
 * rising diagonal, the greatest of the diagonal before it and the least of the one after it. */
__attribute__((always_inline)) static inline vector
median_of_sorted_columns(const uint8_t *ranks, ptrdiff_t stride, int size)
{
    vector diagonal[5], three[3] = {bytes_of(0), bytes_of(-1)};
#pragma GCC unroll 5
    for (int y = 0; y < size; y++) {
        vector row[5];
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
    ptrdiff_t stride = in->stride, pitch = ((ptrdiff_t)width + size) / WIDTH * WIDTH + 2 * WIDTH;
    for (int y = 0; y < height; y++, out += width) {
        const uint8_t *top = in->levels + y * stride;
        for (int x = 0; x < width + size - 1; x += WIDTH) {
            vector column[5];
            load_sorted(column, top + x, stride, size);
            for (int i = 0; i < size; i++)
                store(ranks + i * pitch + x, column[i]);
        }
        for (int x = 0; x < width; x += WIDTH)
            store(out + x, median_of_sorted_columns(ranks + x, pitch, size));
    }
}

static inline vector count_greater(vector counts, vector first, vector second)
{
#if WIDTH == 32
    return _mm256_sub_epi8(counts, _mm256_cmpgt_epi8(first, second));
#else
    return _mm512_mask_add_epi8(counts, _mm512_cmpgt_epi8_mask(first, second), counts, bytes_of(1));
#endif
}

/* The greatest level that at most half of the window lies below. Levels have their top bit flipped,
 * so that signed comparisons order them. */
__attribute__((always_inline)) static inline vector search(const uint8_t *corner, ptrdiff_t stride,
                                                           int size)
{
    vector found = bytes_of(-128);
    for (int bit = 128; bit; bit >>= 1) {
        vector trial = found ^ bytes_of(bit);
        vector room = bytes_of((size * size / 2));
#pragma GCC unroll 1
        for (int y = 0; y < size; y++) {
            vector below = bytes_of(0);
            for (int x = 0; x < size; x++)
                below = count_greater(below, trial, load(corner + y * stride + x));
            room = V(sub_epi8)(room, below);
        }
        found = choose(negative(room), found, trial);
    }
    return found ^ bytes_of(-128);
}

__attribute__((always_inline)) static inline void
by_searching(const struct median_input *in, int size, uint8_t *out, int width, int height)
{
    uint8_t *levels = in->levels;
    ptrdiff_t stride = in->stride;
    for (ptrdiff_t i = 0; i < (height + size - 1) * stride; i++)
        levels[i] ^= 128;
    for (int y = 0; y < height; y++, out += width)
        for (int x = 0; x < width; x += WIDTH)
            store(out + x, search(levels + y * stride + x, stride, size));
}

static void median_simd(const struct median_input *in, uint8_t *out, int width, int height)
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
        median_by_histograms_avx2(in, out, width, height);
}
