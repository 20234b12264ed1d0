/* What the disk cache's tests and its fuzzer share: shelves and entries that follow from numbers.
 */
#pragma once

#include "daemon/cache/disk_cache.h"

#define TEST_VERSION 7

/* Its root is "/data/NUMBER". */
struct disk_shelf *open_shelf(struct disk_cache *cache, unsigned number);

/* The path of a shelf's file, or with "" of its folder. Valid until the next call. */
const char *shelf_path(const char *directory, unsigned number, const char *file);

void put_entry(struct disk_shelf *shelf, uint64_t number, uint64_t size);

/* The entry's size, or -1 if there is none. Aborts if it is not what put_entry() was given. */
int64_t get_entry(struct disk_shelf *shelf, uint64_t number);

/* Does what an epoch does with `count` entries, and returns how many it found. */
unsigned run_epoch(struct disk_shelf *shelf, uint64_t first, unsigned count, uint64_t size);

/* The size of all files beneath a directory. */
uint64_t tree_bytes(const char *directory);
void tree_remove(const char *directory);
