/* Blobs in files of the cache directory, which outlive the daemon. Any thread but the loop's,
 * except for disk_cache_new(): every other call may block. A failure only means a miss. */
#pragma once

#include "daemon/cache/shelves.h"
#include "proto/error.h"

struct disk_cache;
struct disk_shelf;

/* Touches no file. `directory` may be NULL and `limit` 0, for the defaults. Entries of another
 * `content_version` are not read. NULL without memory. */
struct disk_cache *disk_cache_new(const char *directory, uint64_t limit, uint32_t content_version);
void disk_cache_free(struct disk_cache *cache);

/* NULL if nothing can be kept, and status then says why. The calls below take NULL. */
struct disk_shelf *disk_shelf_open(struct disk_cache *cache, const struct shelf_label *label);
void disk_shelf_close(struct disk_shelf *shelf);

struct disk_find {
    uint64_t size;
    uint64_t place;
};

/* Without I/O. */
bool disk_shelf_find(struct disk_shelf *shelf, struct identity key, struct disk_find *find);

/* Fills `size` bytes. False if they are damaged, after which the key can be kept anew. */
bool disk_shelf_read(struct disk_shelf *shelf, struct identity key, const struct disk_find *find,
                     void *out);

/* Whether it is worth making an entry of this size. Cheap when the answer is no. */
bool disk_shelf_has_room(struct disk_shelf *shelf, uint64_t size);
void disk_shelf_keep(struct disk_shelf *shelf, struct identity key, const void *data,
                     uint64_t size);
