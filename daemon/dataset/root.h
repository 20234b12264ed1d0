/* The folder that a dataset's names are relative to, and the way to its files. */
#pragma once

#include "daemon/access/permit.h"
#include "proto/listing.h"
#include "proto/wire.h"

struct root {
    char path[PATH_MAX];
    uint64_t device, inode; /* as the client sees it */
    struct permit permit;

    /* Once it is open. A confined daemon opens files by `real`, and may have no `fd`. */
    int fd;
    char real[PATH_MAX];
};

/* Takes over the permit. The root must be closed in the end. */
void root_init(struct root *root, struct permit permit);
void root_close(struct root *root);

int root_from_wire(struct root *root, const Pb__Root *wire, struct error *err);

/* ---- These may block, and are for any thread ---- */

/* Fails unless the daemon sees the client's folder there. With a listing, it also fails if the
 * permit does not seem to cover its files, which need not lie in the folder. */
int root_open(struct root *root, const struct listing *listing, struct error *err);

/* Like openat(). Beyond the permit, errno is EOUTSIDE. */
int root_open_file(const struct root *root, const char *name, int flags);

/* For a confined daemon: the absolute path of a name. False if it is too long. */
bool root_path_of(const struct root *root, const char *name, char path[PATH_MAX]);

/* Fills `err` for a folder or a shard that could not be opened, by errno, and returns -1. */
int root_error(struct error *err, const char *failure);
