#include "daemon/cache/directory.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>

#include "proto/address.h"

void cache_directory_choose(char path[PATH_MAX], const char *named)
{
    if (named)
        snprintf(path, PATH_MAX, "%s", named);
    else
        snprintf(path, PATH_MAX, "/var/tmp/stoker-%u", geteuid());
}

int cache_directory_open(const char *path, bool named, struct error *err)
{
    if (!named && make_private_directory(path, err) < 0)
        return -1;
    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return error_from_errno(err, "cannot make the directory %s", path);
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? error_from_errno(err, "cannot open the directory %s", path) : fd;
}

uint64_t cache_directory_bytes(const char *path, const char *pattern)
{
    DIR *directory = opendir(path);
    if (!directory)
        return 0;
    uint64_t bytes = 0;
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (fnmatch(pattern, entry->d_name, 0) == 0 &&
            fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            bytes += status.st_size;
    closedir(directory);
    return bytes;
}
