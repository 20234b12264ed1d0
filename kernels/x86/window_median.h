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

static inline vector middle(vector a, vector b, vector c)
{
    return greatest(least(a, b), least(greatest(a, b), c));
}

/* In a square that is sorted both ways, the median is that of three values: the median of the
 * rising diagonal, the greatest of the diagonal before it and the least of the one after it. */
static inline vector median_of_25(const uint8_t *ranks, ptrdiff_t stride)
{
    vector diagonal[5], three[3] = {bytes_of(0), bytes_of(255)};
#pragma GCC unroll 5
    for (int y = 0; y < 5; y++) {
        vector row[5];
        load_sorted(row, ranks + y * stride, 1, 5);
        diagonal[y] = row[4 - y];
        if (y < 4)
            three[0] = greatest(three[0], row[3 - y]);
        if (y > 0)
            three[1] = least(three[1], row[5 - y]);
    }
    sort(diagonal, 5);
    return middle(three[0], three[1], diagonal[2]);
}

/* Each column is sorted once for the five windows that have it. */
static void five_by_five(const struct median_input *in, uint8_t *out, int width, int height)
{
    uint8_t *ranks = in->scratch;
    ptrdiff_t stride = in->stride, pitch = (ptrdiff_t)width / WIDTH * WIDTH + 3 * WIDTH;
    for (int y = 0; y < height; y++, out += width) {
        const uint8_t *top = in->levels + y * stride;
        for (int x = 0; x < width + 4; x += WIDTH) {
            vector column[5];
            load_sorted(column, top + x, stride, 5);
            for (int i = 0; i < 5; i++)
                store(ranks + i * pitch + x, column[i]);
        }
        for (int x = 0; x < width; x += WIDTH)
            store(out + x, median_of_25(ranks + x, pitch));
    }
}

/* The same downwards, with the sorted rows in registers. It starts at the right, so that what
 * overruns a row is overwritten. */
static void three_by_three(const struct median_input *in, uint8_t *out, int width, int height)
{
    ptrdiff_t stride = in->stride;
    for (int x = (width - 1) / WIDTH * WIDTH; x >= 0; x -= WIDTH) {
        const uint8_t *corner = in->levels + x;
        vector a[3], b[3], c[3];
        load_sorted(a, corner, 1, 3);
        load_sorted(b, corner + stride, 1, 3);
        for (ptrdiff_t y = 0; y < height; y++) {
            load_sorted(c, corner + (y + 2) * stride, 1, 3);
            store(out + y * width + x,
                  middle(greatest(greatest(a[0], b[0]), c[0]), middle(a[1], b[1], c[1]),
                         least(least(a[2], b[2]), c[2])));
            for (int i = 0; i < 3; i++) {
                a[i] = b[i];
                b[i] = c[i];
            }
        }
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
SPECIALISED vector search(const uint8_t *corner, ptrdiff_t stride, int size)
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

SPECIALISED void by_searching(const struct median_input *in, int size, uint8_t *out, int width,
                              int height)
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
        three_by_three(in, out, width, height);
    else if (in->size == 5)
        five_by_five(in, out, width, height);
    else if (in->size == 7) /* the commonest of the rest, unrolled */
        by_searching(in, 7, out, width, height);
    else if (in->size <= MAX_SEARCHED)
        by_searching(in, in->size, out, width, height);
    else
        median_by_histograms_avx2(in, out, width, height);
}
