/* Keeps the disk cache inside its limit, and knows why it is not growing. Any thread.
 *
 * A look at the directory counts what all daemons have written, and grants a little credit, which
 * entries then spend without a system call. */
#pragma once

#include <pthread.h>

#include "daemon/cache/disk_cache.h"
#include "daemon/cache/disk_files.h"

struct disk_space {
    struct disk_home home;
    uint64_t limit; /* or 0 for the default */

    pthread_mutex_t lock; /* held across system calls */
    uint64_t credit;
    int64_t credit_until;
    _Atomic uint64_t in_flight;    /* taken, and perhaps not in the files yet */
    _Atomic uint64_t refused_size; /* and more is refused without a look, until the time below */
    _Atomic int64_t refused_until;
    _Atomic bool full; /* as opposed to failing */

    pthread_mutex_t report_lock; /* never is */
    struct disk_report report;
    char logged[sizeof(((struct disk_report *)0)->problem)];
};

void disk_space_init(struct disk_space *space, const char *directory, uint64_t limit,
                     uint32_t content_version);

/* Both evict shelves that nobody has open, if that makes the room. */
bool disk_space_has(struct disk_space *space, uint64_t bytes);
bool disk_space_take(struct disk_space *space, uint64_t bytes);

/* Ends a successful disk_space_take(). */
void disk_space_settle(struct disk_space *space, uint64_t bytes, bool written);

/* There may be room now, or less of it: the next request takes a look. */
void disk_space_changed(struct disk_space *space);

/* For status and, unless it has just been said, the log. */
void disk_space_complain(struct disk_space *space, const struct error *err);

/* Updates the report's figures. */
void disk_space_note(struct disk_space *space, const struct disk_survey *survey);
struct disk_report disk_space_report(struct disk_space *space);
