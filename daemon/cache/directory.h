/* The cache directory, which the seek index and the disk cache share. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "proto/error.h"

/* `named` is NULL for this user's own under /var/tmp. Touches no file. */
void cache_directory_choose(char path[PATH_MAX], const char *named);

/* Makes it if it is absent, and returns a descriptor. A directory that the user has named may be a
 * link, or open to others; what is used in it may not. */
int cache_directory_open(const char *path, bool named, struct error *err);

static inline bool only_we_can_change(const struct stat *status)
{
    return status->st_uid == geteuid() && !(status->st_mode & 0022);
}

/* The size of the files in it whose names match a shell pattern. */
uint64_t cache_directory_bytes(const char *path, const char *pattern);
