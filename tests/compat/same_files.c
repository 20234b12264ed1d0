/* Preloaded into a daemon, so that the test images and shards have the same identity on every
 * machine. Stored entries are tied to device, inode and times, which no copy of a file keeps. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int fixed_fstat(int fd, struct stat *status) __asm__("fstat64");

int fixed_fstat(int fd, struct stat *status)
{
    int (*real)(int, struct stat *) = dlsym(RTLD_NEXT, "fstat64");
    int result = real(fd, status);
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    if (result < 0 || readlink(link, path, sizeof(path) - 1) < 0)
        return result;
    const char *extension = strrchr(path, '.') ?: "";
    if (strcmp(extension, ".jpg") != 0 && strcmp(extension, ".tar") != 0)
        return result;
    status->st_dev = 1;
    status->st_ino = 2;
    for (const char *at = basename(path); *at; at++)
        status->st_ino = status->st_ino * 31 + *at;
    status->st_mtim = (struct timespec){.tv_sec = 1000000003, .tv_nsec = 4};
    status->st_ctim = (struct timespec){.tv_sec = 1000000005, .tv_nsec = 6};
    return result;
}
