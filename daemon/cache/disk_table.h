/* Finds a shelf's entries without I/O. It knows a key only by 52 of its bits; the checksum that
 * follows the content covers them all. The caller locks. */
#pragma once

#include "daemon/cache/disk_format.h"

/* The memory that all tables may still take. */
typedef _Atomic int64_t table_allowance;

struct disk_table {
    table_allowance *allowance;
    struct disk_slot *slots;
    uint64_t capacity, count;
};

/* Whether so many more entries fit, after growing if need be. */
bool disk_table_reserve(struct disk_table *table, uint64_t more);

/* Takes the place of any earlier record of the key. A new key is dropped if there is no room. */
void disk_table_put(struct disk_table *table, const struct disk_record *record);
bool disk_table_get(const struct disk_table *table, struct identity key, uint64_t *place,
                    uint64_t *size);

/* Unless the key has moved to another place since. */
void disk_table_forget(struct disk_table *table, struct identity key, uint64_t place);
void disk_table_clear(struct disk_table *table);
