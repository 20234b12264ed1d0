/* What the decoder's parts all know about the JPEG format. */
#pragma once

#include "kernels/anywhere.h"
#include "kernels/jpeg/jpeg.h"

enum jpeg_marker {
    MARKER_BASELINE = 0xc0,
    MARKER_EXTENDED = 0xc1,
    MARKER_PROGRESSIVE = 0xc2,
    MARKER_HUFFMAN_TABLES = 0xc4,
    MARKER_RESTART = 0xd0, /* the first of eight, used in turn */
    MARKER_START = 0xd8,
    MARKER_END = 0xd9,
    MARKER_SCAN = 0xda,
    MARKER_QUANTISERS = 0xdb,
    MARKER_RESTART_INTERVAL = 0xdd,
    MARKER_APPLICATION = 0xe0, /* the first of sixteen */
    MARKER_COMMENT = 0xfe,
};

/* For each coefficient in the file's order, 8 * row + column. */
ANYWHERE_TABLE uint8_t jpeg_zigzag[64] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63,
};

ANYWHERE int jpeg_min(int a, int b)
{
    return a < b ? a : b;
}

ANYWHERE int jpeg_max(int a, int b)
{
    return a > b ? a : b;
}

ANYWHERE int jpeg_divide_up(int a, int b)
{
    return (a + b - 1) / b;
}

/* Scratch has this many bytes to spare, so that it can start on a multiple of them. */
#define JPEG_ALIGNMENT 128

static inline void *jpeg_align(void *scratch)
{
    return (char *)scratch + (-(uintptr_t)scratch & (JPEG_ALIGNMENT - 1));
}

/* The channel that the given block of an MCU belongs to. */
ANYWHERE int jpeg_block_channel(const struct jpeg_header *header, int block)
{
    return jpeg_max(0, block - (header->mcu_blocks - header->channels));
}

/* Steps over the marker that *at points to, fill bytes included. Returns it, or -1 if there is none
 * that ends before `end`. */
ANYWHERE int jpeg_take_marker(const uint8_t **at, const uint8_t *end)
{
    const uint8_t *start = *at;
    while (*at < end && **at == 0xff)
        (*at)++;
    return *at > start && *at < end ? *(*at)++ : -1;
}
