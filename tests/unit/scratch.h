/* A folder for one test's files, with a path that is short enough for sockets. */
#pragma once

#include <check.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#define SCRATCH_PATTERN "/tmp/stoker-XXXXXX"

struct scratch {
    char path[32];
};

static inline struct scratch scratch_make(void)
{
    struct scratch scratch = {SCRATCH_PATTERN};
    ck_assert_ptr_nonnull(mkdtemp(scratch.path));
    return scratch;
}

static inline int scratch_remove_one(const char *path, const struct stat *status, int kind,
                                     struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static inline void scratch_remove(const struct scratch *scratch)
{
    nftw(scratch->path, scratch_remove_one, 16, FTW_DEPTH | FTW_PHYS);
}
