#include "kernels/spaces/clahe.h"

#include <stdbool.h>
#include <sys/param.h>

#include "kernels/pad.h"

struct tiling {
    const uint8_t *levels;
    int width, height, tile_width, tile_height;
    uint32_t most; /* that a level may count for */
};

uint64_t clahe_scratch_size(const struct clahe *clahe, int width)
{
    return 8 * (uint64_t)width + 1024 * (clahe->across + 1) + 256 * clahe->across * clahe->down;
}

/* Tiles that pass the image's edge see its reflection. */
static void count_tile(const struct tiling *tiling, int left, int top, uint32_t counts[256])
{
    int right = left + tiling->tile_width, inside = MAX(left, MIN(right, tiling->width));
    for (int y = top; y < top + tiling->tile_height; y++) {
        size_t source = pad_source(y, tiling->height, PAD_REFLECT);
        const uint8_t *row = tiling->levels + source * tiling->width;
#pragma GCC unroll 4
        for (int x = left; x < inside; x++)
            counts[row[x]]++;
        for (int x = inside; x < right; x++)
            counts[row[pad_source(x, tiling->width, PAD_REFLECT)]]++;
    }
}

/* What is cut off the top is shared out evenly, and the remainder at even steps from level 0. */
static void clip_counts(uint32_t counts[256], uint32_t most)
{
    uint32_t excess = 0;
    for (int i = 0; i < 256; i++)
        excess += counts[i] - MIN(counts[i], most);
    for (int i = 0; i < 256; i++)
        counts[i] = MIN(counts[i], most) + excess / 256;
    for (uint32_t left_over = excess % 256, i = 0; i < left_over; i++)
        counts[i * (256 / left_over)]++;
}

static void equalize_tile(const struct tiling *tiling, int column, int row, uint8_t table[256])
{
    uint32_t counts[256] = {0};
    count_tile(tiling, column * tiling->tile_width, row * tiling->tile_height, counts);
    clip_counts(counts, tiling->most);
    for (int i = 1; i < 256; i++)
        counts[i] += counts[i - 1];
    float scale = 255 / (float)counts[255];
    for (int i = 0; i < 256; i++) /* adding 2^23 rounds, in a way that compilers can vectorise */
        table[i] = (uint8_t)(int)((float)counts[i] * scale + 0x1p23f);
}

/* How many tiles' centres lie at or before a place, and how far it is on the way to the next. */
static int centres_before(int at, int tile_size, float *onward)
{
    float place = (float)at * (1 / (float)tile_size) - 0.5f, whole = floorf(place);
    *onward = place - whole;
    return (int)whole + 1;
}

/* The tables for the pixels between two rows of centres. */
static void interleave(const struct clahe *clahe, const uint8_t *tables, int band, uint32_t *words)
{
    const uint8_t *upper = tables + 256 * clahe->across * MAX(band - 1, 0);
    const uint8_t *lower = tables + 256 * clahe->across * MIN(band, clahe->down - 1);
    for (int cell = 0; cell <= clahe->across; cell++, words += 256) {
        int left = 256 * MAX(cell - 1, 0), right = 256 * MIN(cell, clahe->across - 1);
        for (int i = 0; i < 256; i++)
            words[i] = upper[left + i] | upper[right + i] << 8 | lower[left + i] << 16 |
                       (uint32_t)lower[right + i] << 24;
    }
}

void clahe_apply(const struct spaces_dsp *dsp, const struct clahe *clahe, uint8_t *levels,
                 int width, int height, void *scratch)
{
    int32_t *offsets = scratch;
    float *rightward = (float *)(offsets + width);
    uint32_t *words = (uint32_t *)(rightward + width);
    uint8_t *tables = (uint8_t *)(words + 256 * (clahe->across + 1));

    /* If the tiles do not fit one way, OpenCV enlarges them both ways. */
    bool uneven = width % clahe->across || height % clahe->down;
    struct tiling tiling = {
        levels, width, height, width / clahe->across + uneven, height / clahe->down + uneven, 0};
    double area = (double)tiling.tile_width * tiling.tile_height;
    tiling.most = (uint32_t)fmax(fmin(clahe->clip_limit * area / 256, area), 1);
    for (int i = 0; i < clahe->across * clahe->down; i++)
        equalize_tile(&tiling, i % clahe->across, i / clahe->across, tables + 256 * i);

    for (int x = 0; x < width; x++)
        offsets[x] = 256 * centres_before(x, tiling.tile_width, &rightward[x]);
    struct tile_mix mix = {words, offsets, rightward, 0};
    for (int y = 0, ready = -1; y < height; y++, levels += width) {
        int band = centres_before(y, tiling.tile_height, &mix.downward);
        if (band != ready)
            interleave(clahe, tables, ready = band, words);
        dsp->mix_tiles(levels, width, mix);
    }
}
