/* One thread's way through entropy-coded bytes. It unstuffs them as it goes, and reads none after
 * `end`, whatever they hold. */
#pragma once

#include "kernels/jpeg/syntax.h"

struct bits {
    const uint8_t *at, *end; /* the span may stop part of the way into the byte at `end` */
    uint64_t word;           /* the next bits, the first one highest */
    int count;
    int beyond; /* how many bits it has been given from `end` or a marker on */
};

/* Leaves more than 56 bits. */
ANYWHERE void bits_fill(struct bits *bits)
{
    for (; bits->count <= 56; bits->count += 8) {
        uint64_t byte = *bits->at;
        if (bits->at == bits->end || (byte == 0xff && (bits->at[1] || bits->at + 1 == bits->end))) {
            byte = bits->at == bits->end && bits->beyond == 0 ? byte : 0;
            bits->beyond += 8;
        } else {
            bits->at += byte == 0xff ? 2 : 1;
        }
        bits->word |= byte << (56 - bits->count);
    }
}

ANYWHERE void bits_drop(struct bits *bits, int count)
{
    bits->word <<= count;
    bits->count -= count;
}

/* How many bits it has taken from `end` or a marker on. Negative if some lie before. */
ANYWHERE int bits_overrun(struct bits *bits)
{
    bits_fill(bits);
    return bits->beyond - bits->count;
}

/* Steps over the restart marker that must come next. */
ANYWHERE bool bits_restart(struct bits *bits)
{
    int overrun = bits_overrun(bits);
    if (overrun > 0 || overrun <= -8 ||
        (jpeg_take_marker(&bits->at, bits->end) & ~7) != MARKER_RESTART)
        return false;
    bits->word = 0;
    bits->count = bits->beyond = 0;
    return true;
}
