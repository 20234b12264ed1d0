#include "daemon/cache/disk_table.h"

#include <assert.h>
#include <stdatomic.h>

#define TAG_BITS 52
#define LEAST_CAPACITY 64

struct __attribute__((packed)) disk_slot {
    uint64_t tag : TAG_BITS;          /* 0 if the slot is free */
    uint64_t place : DISK_PLACE_BITS; /* DISK_NOWHERE once it is forgotten */
    uint64_t size : DISK_SIZE_BITS;
};
static_assert(sizeof(struct disk_slot) == 16, "docs/cache-directory.md gives the size");

static uint64_t tag_of(struct identity key)
{
    return XXH3_64bits(&key, sizeof(key)) >> (64 - TAG_BITS) ?: 1;
}

/* The tag's slot, or the free one that it would take. */
static struct disk_slot *probe(const struct disk_table *table, uint64_t tag)
{
    uint64_t at = tag % table->capacity;
    while (table->slots[at].tag && table->slots[at].tag != tag)
        at = at + 1 < table->capacity ? at + 1 : 0;
    return &table->slots[at];
}

static int64_t bytes_of(uint64_t capacity)
{
    return (int64_t)(capacity * sizeof(struct disk_slot));
}

bool disk_table_reserve(struct disk_table *table, uint64_t more)
{
    uint64_t count = table->count + more;
    if (count <= table->capacity / 4 * 3)
        return true;
    struct disk_table grown = {table->allowance, NULL, MAX(2 * count, LEAST_CAPACITY),
                               table->count};
    if (atomic_fetch_sub(table->allowance, bytes_of(grown.capacity)) < bytes_of(grown.capacity) ||
        !(grown.slots = calloc(grown.capacity, sizeof(*grown.slots)))) {
        *table->allowance += bytes_of(grown.capacity);
        return false;
    }
    for (uint64_t i = 0; i < table->capacity; i++)
        if (table->slots[i].tag)
            *probe(&grown, table->slots[i].tag) = table->slots[i];
    disk_table_clear(table);
    *table = grown;
    return true;
}

void disk_table_put(struct disk_table *table, const struct disk_record *record)
{
    bool has_room = disk_table_reserve(table, 1);
    if (!table->slots)
        return;
    uint64_t tag = tag_of(record->key);
    struct disk_slot *slot = probe(table, tag);
    if (!slot->tag && !has_room)
        return;
    table->count += !slot->tag;
    *slot = (struct disk_slot){tag, record->place, record->size};
}

bool disk_table_get(const struct disk_table *table, struct identity key, uint64_t *place,
                    uint64_t *size)
{
    const struct disk_slot *slot = table->slots ? probe(table, tag_of(key)) : NULL;
    if (!slot || !slot->tag || slot->place == DISK_NOWHERE)
        return false;
    *place = slot->place;
    *size = slot->size;
    return true;
}

void disk_table_forget(struct disk_table *table, struct identity key, uint64_t place)
{
    struct disk_slot *slot = table->slots ? probe(table, tag_of(key)) : NULL;
    if (slot && slot->tag && slot->place == place)
        slot->place = DISK_NOWHERE;
}

void disk_table_clear(struct disk_table *table)
{
    free(table->slots);
    *table->allowance += bytes_of(table->capacity);
    *table = (struct disk_table){.allowance = table->allowance};
}
