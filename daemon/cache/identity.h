/* What caches know a sample by: its file's device, inode, size, mtime and ctime, and its extent. */
#pragma once

#include <sys/stat.h>

#include "proto/base.h"

/* A hash of all those. */
struct identity {
    uint64_t low, high;
};

static inline bool identity_equal(struct identity a, struct identity b)
{
    return a.low == b.low && a.high == b.high;
}

struct identity identity_of(const struct stat *status, uint64_t offset, uint64_t length);
/* For a sample that has no file. Whatever its bytes, it is not taken for a file. */
struct identity identity_of_memory(const void *data, size_t size);
/* For keys. */
struct identity identity_of_bytes(const void *data, size_t size);

/* Changes every identity. Comes before any thread is started. */
#define IDENTITY_SECRET_SIZE 192
void identity_use_secret(const uint8_t bytes[IDENTITY_SECRET_SIZE]);

/* Timestamps move in ticks, so a file that has just changed can change again and keep its identity.
 * Returns the nanoseconds from `now` (CLOCK_REALTIME) until that is over, or 0. Only what is read
 * from then on may be remembered. */
int64_t identity_unsettled_ns(const struct stat *status, int64_t now);
