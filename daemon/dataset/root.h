/* The folder that a dataset's names are relative to. */
#pragma once

#include "proto/error.h"
#include "proto/wire.h"

struct root {
    char path[PATH_MAX];
    uint64_t device, inode; /* as the client sees it */
};

int root_from_wire(struct root *root, const Pb__Root *wire, struct error *err);

/* Returns a descriptor for openat(), if the daemon sees the client's folder there. May block. */
int root_open(const struct root *root, struct error *err);
