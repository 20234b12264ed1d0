/* Huffman decoding of several streams at once. One stream is bound by the latency of its lookups,
 * so a few "lanes" take a step each in turn, and no step branches on what it finds.
 *
 * A lane works through a chunk of whole MCUs. Its state is a bit position and a slot: 64 times
 * (the block in the chunk + 1) plus the last coefficient decoded. The slot alone picks the next
 * table, so the ends of blocks, MCUs and chunks need no test. */
#pragma once

#include <stdalign.h>

#include "kernels/jpeg/huffman.h"
#include "kernels/jpeg/syntax.h"

#define JPEG_LANES 4
#define JPEG_CHUNK_BLOCKS 24 /* a multiple of every MCU's */
#define JPEG_LAST_SLOT (64 * JPEG_CHUNK_BLOCKS + 63)
#define JPEG_SLOTS (JPEG_LAST_SLOT + 65) /* damaged data can overshoot the last */

/* No block reads further, whatever the data: 64 symbols of 31 bits. */
#define JPEG_BLOCK_BYTES 248
#define JPEG_CHUNK_BYTES (JPEG_CHUNK_BLOCKS * JPEG_BLOCK_BYTES + JPEG_SLACK)

#define JPEG_LANE_BYTES (160 * 1024)
#define JPEG_MAX_DC_BITS 8

/* Added to a lane's `energy` for what only a closer look can judge. */
#define JPEG_SUSPECT (1 << 20)

/* A surveying lane's state at the end of a block. */
struct jpeg_mark {
    uint32_t position;
    uint32_t energy; /* a running sum, no less than that of the absolute dequantised AC values */
    uint32_t slot;   /* not a block's last if a run went past the block's end */
};

struct jpeg_lanes {
    /* What decoding gives: coefficients, with DC as a difference. They must start as zeros. The
     * spare block takes what overshoots. */
    alignas(64) int16_t blocks[JPEG_LANES][JPEG_CHUNK_BLOCKS + 1][64];
    /* What surveying gives, by slot / 64. */
    struct jpeg_mark marks[JPEG_LANES][JPEG_CHUNK_BLOCKS + 2];

    uint32_t position[JPEG_LANES]; /* in bits, in `bytes` */
    uint32_t slot[JPEG_LANES];
    uint32_t energy[JPEG_LANES];

    /* By slot. */
    uint32_t table[JPEG_SLOTS];       /* the next table's place in `steps` << 8 | 64 - its width */
    uint16_t destination[JPEG_SLOTS]; /* in a lane's blocks */
    uint16_t weight[JPEG_SLOTS];      /* the largest AC quantiser up to here */

    uint8_t channel[JPEG_CHUNK_BLOCKS + 1]; /* by block */
    struct jpeg_codebook books[3][2];       /* by channel: DC, AC */
    alignas(
        64) struct jpeg_step steps[8 + 3 * ((1 << JPEG_MAX_DC_BITS) + (2 << JPEG_MAX_TABLE_BITS))];

    uint8_t bytes[JPEG_LANE_BYTES]; /* unstuffed input, shared out by the caller */
};

/* Builds the tables, as large as decoding about `bytes` bytes repays. They point into `header`. */
void jpeg_lanes_init(struct jpeg_lanes *lanes, const struct jpeg_header *header, size_t bytes);

/* The slot from which a lane does `blocks` blocks: a short chunk is the end of a whole one. */
static inline uint32_t jpeg_first_slot(int blocks)
{
    return JPEG_LAST_SLOT - 64 * blocks;
}

/* Where a block keeps the coefficient at 8 * row + column. The inverse DCT multiplies rows 0 and 4,
 * 2 and 6, 1 and 3, 5 and 7 in pairs, and then those columns, so they lie side by side. */
static inline int jpeg_block_position(int natural)
{
    static const uint8_t rank[8] = {0, 4, 2, 5, 1, 6, 3, 7};
    int row = rank[natural >> 3], column = rank[natural & 7];
    return 16 * (row >> 1) + 2 * column + (row & 1);
}

/* jpeg_dsp's decode_lanes and survey_lanes run lanes 0 to `count` - 1 until one has finished its
 * chunk, and return that one. Each needs JPEG_CHUNK_BYTES after the place where its chunk began. */
