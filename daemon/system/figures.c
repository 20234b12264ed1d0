#include "daemon/system/figures.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

bool figures_read(const char *folder, const char *name, char *text, size_t size)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", folder, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    size_t length = 0;
    for (ssize_t got; fd >= 0 && (got = read(fd, text + length, size - 1 - length)) > 0;)
        length += got;
    text[length] = 0;
    return length > 0;
}

uint64_t figures_find(const char *text, const char *key, uint64_t absent)
{
    for (const char *at = text; (at = strstr(at, key)); at++) {
        if (at > text && at[-1] != '\n')
            continue;
        char *unit;
        uint64_t number = strtoull(at + strlen(key), &unit, 10);
        return strncmp(unit, " kB", 3) == 0 ? number * KIB : number;
    }
    return absent;
}
