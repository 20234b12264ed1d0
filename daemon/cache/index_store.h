/* Remembers a small record for each sample, across daemons and restarts: in practice its seek
 * index. A record comes back exactly as it was kept, or not at all. No failure is the caller's
 * concern.
 *
 * Any worker may call at any time. Finding and reading take no lock and make no system call. The
 * files are opened by the first call that needs them, and no descriptor stays open. */
#pragma once

#include <pthread.h>

#include "daemon/cache/identity.h"
#include "proto/error.h"

#define INDEX_DEFAULT_LIMIT (16 * GIB)
#define INDEX_LEAST_LIMIT (MIB / 4)

struct index_settings {
    const char *directory;    /* absolute; NULL for this user's own under /var/tmp */
    uint64_t limit;           /* on the files' bytes; 0 for a default that minds the free space */
    unsigned content_version; /* records of any other are discarded */
    int64_t (*clock)(void);   /* seconds since 1970; NULL for the system's */
};

struct index_report {
    uint64_t bytes, limit; /* as of this daemon's last look at the files */
    char problem[512];     /* why records are not being kept, or "" */
};

struct index_mapping {
    void *data;
    uint64_t size; /* reaches past the file's end, so that it can grow */
    dev_t device;
    ino_t inode;
};

struct index_store {
    struct index_settings settings;
    char directory[PATH_MAX];

    /* Addresses and sizes are fixed once `mapped` is set. */
    struct index_mapping table, log;
    _Atomic bool mapped, writable;
    _Atomic int64_t refused_at; /* when the files last could not be opened or grown */

    _Atomic uint64_t kept_records, kept_bytes; /* by this daemon */

    pthread_mutex_t upkeep_lock; /* held across system calls */
    pthread_mutex_t report_lock; /* never is */
    struct index_report report;
    char logged[sizeof(((struct index_report *)0)->problem)];
};

/* These three touch no file, so the loop thread may call them. */
void index_store_init(struct index_store *store, struct index_settings settings);
void index_store_clear(struct index_store *store);
struct index_report index_store_report(struct index_store *store);

/* Takes the files' pages out of this process's resident memory. They stay in the page cache. */
void index_store_unmap_pages(struct index_store *store);

struct index_find {
    uint64_t place, checksum;
    uint32_t size;
};

/* Whether there seems to be a record. The size is not to be trusted until it has been read. */
bool index_store_find(struct index_store *store, struct identity identity, struct index_find *find);

/* Copies `find->size` bytes. False if they are not what was kept. */
bool index_store_read(struct index_store *store, struct identity identity,
                      const struct index_find *find, void *content);

/* Takes the place of any earlier record. False if it could not be kept. `to_come` is about how many
 * more the caller may keep, so that the files can grow in few steps and still end up no larger. */
bool index_store_keep(struct index_store *store, struct identity identity, const void *content,
                      uint32_t size, uint64_t to_come);
