/* The two files of the index store, in docs/cache-directory.md: a log of records, and a hash
 * table that points into it. Other daemons write to both at any time, and either may hold anything.
 * So every number is checked where it is used, and only a record's checksum is ever believed. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "proto/base.h"

#define INDEX_FORMAT_VERSION 1
#define INDEX_MAGIC 0x31584449524b5453ULL /* "STKRIDX1" */

#define INDEX_PAGE 4096
#define INDEX_UNIT 8 /* records start at multiples of this */
#define INDEX_PLACE_BITS 35
#define INDEX_MAX_LOG ((uint64_t)INDEX_UNIT << INDEX_PLACE_BITS)

#define INDEX_BUCKET_SLOTS 64
#define INDEX_MIN_BUCKET_BITS 3
#define INDEX_MAX_BUCKET_BITS 22

#define INDEX_PARTS 128

/* The log is reused a part at a time. Times are minutes since 1970. */
struct index_part {
    _Atomic uint32_t written, used;
};

struct index_table {
    _Atomic uint64_t magic;
    _Atomic uint64_t log_size;
    _Atomic uint64_t bucket_bits;
    alignas(
        128) _Atomic uint64_t cursor; /* the place of the next record, and the units free there */
    alignas(128) struct index_part parts[INDEX_PARTS];
    alignas(INDEX_PAGE) _Atomic uint64_t slots[]; /* a record's place and its tag, or 0 */
};

/* The content follows. */
struct index_record {
    uint32_t size;
    uint32_t check; /* more of the identity than the tag has */
    uint64_t checksum;
};

/* A slot and the cursor are each a place in the log with a number above it. */
static inline uint64_t index_word(uint64_t place, uint64_t number)
{
    return number << INDEX_PLACE_BITS | place / INDEX_UNIT;
}

static inline uint64_t index_word_place(uint64_t word)
{
    return word % (1ULL << INDEX_PLACE_BITS) * INDEX_UNIT;
}

static inline uint64_t index_word_number(uint64_t word)
{
    return word >> INDEX_PLACE_BITS;
}

static inline uint64_t index_cursor_room(uint64_t cursor)
{
    return index_word_number(cursor) * INDEX_UNIT;
}

static inline uint64_t index_table_size(uint64_t bucket_bits)
{
    return sizeof(struct index_table) + (INDEX_BUCKET_SLOTS * sizeof(uint64_t) << bucket_bits);
}

/* Parts double in size as the log grows, so that there are never more than INDEX_PARTS. */
static inline uint64_t index_part_size(uint64_t log_size)
{
    uint64_t size = INDEX_PAGE;
    while (size * INDEX_PARTS < log_size)
        size *= 2;
    return size;
}

/* The table's first numbers, read once. */
struct index_shape {
    uint64_t log_size, bucket_bits;
};

/* False if they make no sense. */
static inline bool index_read_shape(const struct index_table *table, struct index_shape *shape)
{
    *shape = (struct index_shape){table->log_size, table->bucket_bits};
    return table->magic == INDEX_MAGIC && shape->log_size < INDEX_MAX_LOG &&
           shape->log_size % INDEX_PAGE == 0 && shape->bucket_bits >= INDEX_MIN_BUCKET_BITS &&
           shape->bucket_bits <= INDEX_MAX_BUCKET_BITS;
}
