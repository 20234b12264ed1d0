/* The temperatures of NVMe drives, where the kernel reports them. A hot drive slows itself down. */
#pragma once

#include "proto/base.h"

#define MAX_DRIVES 64

struct drive {
    char name[32]; /* printable */
    double celsius;
    double warning_celsius; /* the drive's own threshold, or 0 */
};

struct drives {
    size_t count;
    struct drive all[MAX_DRIVES];
};

/* Sends each drive a command, which wakes it: do not call this often. */
void drives_read(struct drives *drives);

static inline bool drive_is_hot(const struct drive *drive)
{
    return drive->warning_celsius > 0 && drive->celsius >= drive->warning_celsius;
}
