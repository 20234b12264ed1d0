/* Writing to files. The kernel gives no cause for a short write, only for the one after it. */
#pragma once

#include <sys/uio.h>

#include "proto/base.h"

/* In one system call, unless that falls short. Uses up `parts`. Fails with errno. */
static inline int write_parts(int fd, struct iovec *parts, int count)
{
    while (count > 0) {
        ssize_t written = TEMP_FAILURE_RETRY(writev(fd, parts, count));
        if (written < 0)
            return -1;
        for (; count > 0 && (size_t)written >= parts->iov_len; parts++, count--)
            written -= (ssize_t)parts->iov_len;
        if (count > 0)
            *parts = (struct iovec){(char *)parts->iov_base + written, parts->iov_len - written};
    }
    return 0;
}

static inline int write_all(int fd, const void *data, size_t size)
{
    return write_parts(fd, &(struct iovec){(void *)data, size}, 1);
}
