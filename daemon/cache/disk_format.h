/* The bytes of a shelf's files. docs/cache-directory.md specifies them. */
#pragma once

#include <string.h>
#include <xxhash.h>

#include "daemon/cache/shelves.h"

#define DISK_FORMAT_VERSION 1
#define DISK_SIZE_BITS 30
#define DISK_PLACE_BITS 46
#define DISK_MAX_SIZE (((uint64_t)1 << DISK_SIZE_BITS) - 1)
#define DISK_NOWHERE (((uint64_t)1 << DISK_PLACE_BITS) - 1)

/* In `keys`: says where an entry lies in `data`. */
struct disk_record {
    struct identity key;
    uint64_t place;
    uint32_t size;
    uint32_t checksum;
};

/* All of `label`, cut after the root's last character. */
struct disk_label {
    uint64_t checksum;
    uint32_t kind;
    char root[PATH_MAX];
};

/* What an entry takes beside its content. */
#define DISK_OVERHEAD (sizeof(struct disk_record) + sizeof(uint64_t))

static inline uint32_t disk_record_checksum(const struct disk_record *record)
{
    return (uint32_t)XXH3_64bits(record, offsetof(struct disk_record, checksum));
}

static inline bool disk_record_is_sound(const struct disk_record *record)
{
    return record->size <= DISK_MAX_SIZE && record->place < DISK_NOWHERE &&
           record->checksum == disk_record_checksum(record);
}

/* The same hash with the CPU's widest vectors, which only some builds of the library have. */
__attribute__((weak)) XXH64_hash_t XXH3_64bits_dispatch(const void *input, size_t length);

/* Follows the content in `data`. */
static inline uint64_t disk_content_checksum(struct identity key, const void *content,
                                             uint64_t size)
{
    uint64_t hash =
        XXH3_64bits_dispatch ? XXH3_64bits_dispatch(content, size) : XXH3_64bits(content, size);
    const uint64_t facts[] = {key.low, key.high, size, hash};
    return XXH3_64bits(facts, sizeof(facts));
}

static inline uint64_t disk_label_checksum(const struct disk_label *label)
{
    return XXH3_64bits_withSeed(label->root, strlen(label->root), label->kind);
}
