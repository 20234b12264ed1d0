/* Shelves as the file system has them: a folder each, with `label`, `keys` and `data` in it.
 * Whoever uses a shelf holds a shared flock on its folder, and the folder's mtime is its last use.
 */
#pragma once

#include "daemon/cache/shelves.h"
#include "proto/error.h"

struct disk_home {
    char directory[PATH_MAX];
    bool named; /* by the user */
    uint32_t content_version;
};

struct shelf_name {
    char text[64];
};

struct shelf_files {
    int folder, keys, data; /* the last two append */
    int write_errno;        /* why they are open for reading only, or 0 */
};

struct shelf_name shelf_name_of(const struct disk_home *home, struct identity key);

/* Makes what is missing. Leaves nothing open if it fails. */
int shelf_files_open(struct shelf_files *files, const struct disk_home *home,
                     const struct shelf_label *label, struct error *err);
void shelf_files_close(struct shelf_files *files);

struct shelf_sighting {
    struct shelf_name name;
    uint64_t bytes, entries;
    int64_t used_at;
    bool in_use;
    bool current; /* of this release's versions */
};

struct disk_survey {
    int directory;
    struct shelf_sighting *shelves; /* the least recently used first */
    size_t count;
    uint64_t bytes;
};

#define AUTO_SURVEY __attribute__((cleanup(disk_survey_clear)))

/* Looks at all of this user's shelves. Clear the survey either way. */
int disk_survey_take(struct disk_survey *survey, const struct disk_home *home, struct error *err);
void disk_survey_clear(struct disk_survey *survey);

/* False if it is damaged. The key is left 0. */
bool shelf_read_label(int directory, const struct shelf_name *name, struct shelf_label *label);

/* Frees its blocks at once, so that those who have it open only miss. Fails with errno. */
int shelf_erase(int directory, const struct shelf_name *name, bool even_in_use);
