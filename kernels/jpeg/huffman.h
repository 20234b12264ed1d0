/* Huffman codes in the two forms that decoding uses: a complete one that gives a symbol at a time,
 * and lookup tables that give one or two common symbols, values included, without a branch. */
#pragma once

#include <string.h>

#include "kernels/jpeg/arithmetic.h"
#include "kernels/jpeg/dimensions.h"
#include "kernels/jpeg/jpeg.h"

struct jpeg_codebook {
    uint16_t limits[16]; /* the first 16-bit pattern past the codes of up to 1, 2, ... 16 bits */
    int offsets[16];     /* from a code of that length to its place in `symbols` */
    const struct jpeg_code *code;
    bool ac;
};

struct jpeg_symbol {
    int bits;    /* of the code and the value; 0 where the bits are no code */
    int advance; /* coefficients passed, this one included; 0 for the end of the block */
    int value;
};

#define JPEG_FIRSTS 2
#define JPEG_FINISH (2 * 63)                        /* a block's last slot, as an offset in bytes */
#define JPEG_STEP_BITS (57 / JPEG_STEPS_PER_REFILL) /* the most that a step takes */
#define JPEG_MAX_TABLE_BITS 11

/* One lookup's work: perhaps a small value for one of the next JPEG_FIRSTS coefficients, and then
 * any symbol. The table needs to see only that last symbol's code and sign, since the step's bits,
 * as a number, plus `bias` are its value. */
struct jpeg_step {
    int8_t firsts[JPEG_FIRSTS];
    uint8_t advance; /* by all its symbols; 0 in an empty step, which the codebook must take */
    uint8_t finish;  /* JPEG_FINISH if the block ends, else 0 */
    uint8_t bits;
    uint8_t shift; /* 64 - bits */
    int16_t bias;
};

ANYWHERE void jpeg_codebook_init(struct jpeg_codebook *book, const struct jpeg_code *code, bool ac)
{
    int next = 0, place = 0;
    for (int i = 0; i < 16; i++) {
        book->offsets[i] = place - next;
        place += code->counts[i];
        next += code->counts[i];
        book->limits[i] = next << (15 - i);
        next *= 2;
    }
    book->code = code;
    book->ac = ac;
}

/* Fills 1 << `width` steps of one symbol each, and unless `pairs` is NULL, as many that take two
 * where they can. */
void jpeg_fill_steps(struct jpeg_step *singles, struct jpeg_step *pairs, int width,
                     const struct jpeg_codebook *book);

/* At least 57 bits from bit `position` of unstuffed bytes, the first one highest. */
static inline uint64_t jpeg_peek(const uint8_t *bytes, uint32_t position)
{
    uint64_t word;
    memcpy(&word, bytes + (position >> 3), sizeof(word));
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    word = __builtin_bswap64(word);
#endif
    return word << (position & 7);
}

/* How many coefficients a symbol passes. Every empty run short of 16 ends the block. */
ANYWHERE int jpeg_advance(int symbol, bool ac)
{
    return !ac || symbol & 15 || symbol == 0xf0 ? (symbol >> 4) + 1 : 0;
}

/* 256 times the length of the code that 16 bits begin with, plus its symbol; or 0 for no code. */
ANYWHERE int jpeg_find_code(const struct jpeg_codebook *book, uint16_t pattern)
{
    uint16_t shorter = 0;
#ifndef __CUDACC__
#pragma GCC unroll 1 /* unrolled, it is no longer made into one vector comparison */
#endif
    for (int i = 0; i < 16; i++)
        shorter += pattern >= book->limits[i];
    if (shorter == 16)
        return 0;
    return (shorter + 1) << 8 |
           book->code->symbols[(pattern >> (15 - shorter)) + book->offsets[shorter]];
}

/* `code` is what jpeg_find_code() has found at the top of `bits`. */
ANYWHERE struct jpeg_symbol jpeg_symbol_of(int code, bool ac, uint64_t bits)
{
    int size = code & 15, total = (code >> 8) + size;
    return (struct jpeg_symbol){
        .bits = total,
        .advance = jpeg_advance(code & 255, ac),
        .value = jpeg_extend((int)(bits >> (64 - total)) & ((1 << size) - 1), size),
    };
}

static inline struct jpeg_symbol jpeg_read_symbol(const struct jpeg_codebook *book, uint64_t bits)
{
    int code = jpeg_find_code(book, bits >> 48);
    return code ? jpeg_symbol_of(code, book->ac, bits) : (struct jpeg_symbol){0};
}
