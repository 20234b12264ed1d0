/* Bounded reading of a file that lies in memory. */
#pragma once

#include <string.h>

#include "proto/base.h"

struct bytes {
    const uint8_t *data;
    size_t size;
};

/* Takes up to `count` bytes off the front. */
static inline struct bytes bytes_take(struct bytes *bytes, uint64_t count)
{
    struct bytes taken = {bytes->data, MIN(count, bytes->size)};
    if (taken.size > 0) { /* `data` may be NULL otherwise */
        bytes->data += taken.size;
        bytes->size -= taken.size;
    }
    return taken;
}

/* Takes one byte, or returns -1 at the end. */
static inline int bytes_next(struct bytes *bytes)
{
    return bytes->size ? bytes_take(bytes, 1).data[0] : -1;
}

/* What is left after `offset` bytes, which may be nothing. */
static inline struct bytes bytes_from(struct bytes bytes, uint64_t offset)
{
    bytes_take(&bytes, offset);
    return bytes;
}

/* Takes a string literal off the front, if it is there. */
#define bytes_skip(bytes, literal) bytes_skip_prefix(bytes, literal, sizeof(literal) - 1)

static inline bool bytes_skip_prefix(struct bytes *bytes, const char *prefix, size_t size)
{
    bool found = bytes->size >= size && memcmp(bytes->data, prefix, size) == 0;
    bytes_take(bytes, found ? size : 0);
    return found;
}

static inline bool bytes_equal(struct bytes bytes, const char *text)
{
    return bytes.size == strlen(text) && memcmp(bytes.data, text, bytes.size) == 0;
}

static inline uint64_t load_number(const uint8_t *data, size_t size, bool big_endian)
{
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | data[big_endian ? i : size - 1 - i];
    return number;
}

static inline uint32_t load_le(const uint8_t *data, size_t size)
{
    return (uint32_t)load_number(data, size, false);
}

static inline uint32_t load_be(const uint8_t *data, size_t size)
{
    return (uint32_t)load_number(data, size, true);
}
