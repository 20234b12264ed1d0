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

#define JPEG_LAST_SLOT (64 * JPEG_CHUNK_BLOCKS + 63)

/* No block reads further, whatever the data: 64 symbols of 31 bits. */
#define JPEG_BLOCK_BYTES 248
#define JPEG_CHUNK_BYTES (JPEG_CHUNK_BLOCKS * JPEG_BLOCK_BYTES + JPEG_SLACK)

#define JPEG_MAX_DC_BITS 9

struct jpeg_lanes {
    /* These three go by slot. Damaged data can overshoot the last one, by less than a block. */

    /* The next table's place in `steps`, which modulo 64 is also 64 less its width. */
    alignas(JPEG_ALIGNMENT) uint16_t table[JPEG_SLOTS];
    /* With DC as a difference. Whoever takes them leaves zeros. */
    int16_t coefficients[JPEG_LANES][JPEG_SLOTS];
    /* When marking: the position's low bits after a step that ended here. No step ends on the last
     * slot of a block that has a run past its end, or bits that are no code. */
    uint16_t marks[JPEG_LANES][JPEG_SLOTS];

    uint32_t position[JPEG_LANES]; /* in bits, in `bytes` */
    uint32_t slot[JPEG_LANES];

    uint8_t bytes[JPEG_LANE_BYTES]; /* unstuffed input, shared out by the caller */
    struct jpeg_step
        steps[128 + 3 * (3 * 64 + (1 << JPEG_MAX_DC_BITS) + (2 << JPEG_MAX_TABLE_BITS))];

    struct jpeg_codebook books[3][2];       /* by channel: DC, AC */
    uint8_t channel[JPEG_CHUNK_BLOCKS + 1]; /* by block */
};

/* Readies the first `count` lanes, and builds the tables as large as decoding about `bytes` bytes
 * repays. They point into `header`. */
void jpeg_lanes_init(struct jpeg_lanes *lanes, int count, const struct jpeg_header *header,
                     size_t bytes);

/* Runs lanes 0 to `count` - 1 until one has finished its chunk, and returns that one. Each needs
 * JPEG_CHUNK_BYTES after the place where its chunk began. */
int jpeg_lanes_run(const struct jpeg_dsp *dsp, struct jpeg_lanes *lanes, int count, bool marking);

/* Running lanes are always the first few, so the last one takes the place of one that retires. */
void jpeg_lanes_move(struct jpeg_lanes *lanes, int to, int from, bool marking);

/* The slot from which a lane does `blocks` blocks: a short chunk is the end of a whole one. */
static inline uint32_t jpeg_first_slot(int blocks)
{
    return JPEG_LAST_SLOT - 64 * blocks;
}
