/* Blobs in files of the cache directory, which outlive the daemon. Any thread but the loop's,
 * unless a call says that it touches no file. A failure only means a miss. */
#pragma once

#include "daemon/cache/shelves.h"
#include "proto/error.h"

#define DISK_DEFAULT_LIMIT (256 * GIB)
#define DISK_LEAST_LIMIT (MIB / 4)

struct disk_cache;
struct disk_shelf;

/* Touches no file. `directory` may be NULL and `limit` 0, for the defaults. Entries of another
 * `content_version` are not read. NULL without memory. */
struct disk_cache *disk_cache_new(const char *directory, uint64_t limit, uint32_t content_version);
void disk_cache_free(struct disk_cache *cache);

/* Limits the memory that finds entries. Before the first shelf is opened; touches no file. */
void disk_cache_bound_tables(struct disk_cache *cache, uint64_t bytes);

struct disk_report {
    const char *directory;
    uint64_t bytes, limit; /* as of this daemon's last look at the files */
    char problem[512];     /* why entries are not being kept, or "" */
};

/* Touches no file. */
struct disk_report disk_cache_report(struct disk_cache *cache);

/* Calls `visit` for each shelf that has entries, whichever daemon wrote it, the last used first.
 * One whose label cannot be read has the kind SHELF_KINDS. */
int disk_cache_list(struct disk_cache *cache, shelf_visitor *visit, void *context,
                    struct error *err);

/* Drops every entry. Shelves that are open, in any daemon, go on from empty. */
int disk_cache_clear(struct disk_cache *cache, uint64_t *freed, struct error *err);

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
