/* stokerd's settings, from its command line and its configuration file. */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "daemon/access/policy.h"

enum io_choice {
    IO_AUTO,
    IO_URING,
    IO_PREAD,
};

enum simd_choice {
    SIMD_AUTO,
    SIMD_C,
    SIMD_AVX2,
    SIMD_AVX512,
    SIMD_NEON,
};

enum jpeg_choice {
    JPEG_CHOICE_AUTO,
    JPEG_CHOICE_LIBJPEG,
};

/* Zero means the default. */
struct config {
    int argc;
    char **argv;
    char file[PATH_MAX], socket[PATH_MAX], cache_dir[PATH_MAX]; /* the first and last absolute */
    uint64_t index_size;
    uint64_t cache_size;
    uint64_t threads;
    uint64_t memory;
    uint64_t idle_exit;
    uint64_t gpu_scratch;
    uint64_t gpu_share; /* since 0 is a share, the default is over 100 */
    int io;
    int simd;
    int jpeg;
    bool personal, shared;
    bool check, help, version;
};

/* Returns the policy that they give, with its roots not yet open, or NULL. May block. */
struct policy *config_load(struct config *config, int argc, char **argv, struct error *err);

/* A line of the file's [daemon]. */
int config_set(struct config *config, const char *name, const char *value, struct error *err);

/* The name of a setting of [daemon] in which they differ, or NULL. */
const char *config_difference(const struct config *one, const struct config *other);

static inline const char *config_path(const char *setting)
{
    return *setting ? setting : NULL;
}

void config_print_help(void);
