/* The index of one tar file: its regular members' names and places. It is kept in the index store
 * under the file's identity, so a file is walked once. Everything here blocks. */
#pragma once

#include "daemon/cache/index_store.h"
#include "daemon/dataset/progress.h"
#include "daemon/dataset/root.h"

#define TAR_SMALL_MEMBER 32 /* the index holds the content of a member up to this size */

struct shard_tally {
    _Atomic uint64_t read, recalled;
};

/* Shared by all the files of one dataset, which may be indexed at the same time. */
struct tar_context {
    struct index_store *store; /* or NULL */
    struct shard_tally *tally;
    struct scan_progress *progress;
    uint64_t memory_limit; /* on what compressed files unpack to */
    _Atomic uint64_t memory_used;
    _Atomic bool failed; /* in another of the files, so that the rest are not worth walking */
};

struct tar_index {
    struct stat status;
    bool compressed; /* so offsets are of no use, and the index holds every member's content */
    uint8_t *data;
    size_t size, capacity;
};

struct tar_member {
    const char *name;
    uint64_t offset, length;
    const uint8_t *content; /* NULL unless the index holds it */
};

/* Clear the index either way. The error does not name the file. */
int tar_index_load(struct tar_index *index, const struct root *root, const char *name,
                   struct tar_context *context, struct error *err);
void tar_index_clear(struct tar_index *index);

/* Takes the member at `*cursor`, which starts at 0. False after the last. */
bool tar_index_next(const struct tar_index *index, size_t *cursor, struct tar_member *member);
