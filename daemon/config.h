/* stokerd's settings, from its command line. */
#pragma once

#include "proto/error.h"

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
};

enum jpeg_choice {
    JPEG_CHOICE_AUTO,
    JPEG_CHOICE_LIBJPEG,
};

/* Zero means the default. */
struct config {
    const char *socket;
    const char *cache_dir; /* absolute */
    uint64_t index_size;
    uint64_t cache_size;
    uint64_t threads;
    uint64_t memory;
    uint64_t idle_exit;
    uint64_t gpu_scratch;
    uint64_t gpu_share; /* over 100 by default */
    int io;
    int simd;
    int jpeg;
    bool personal;
    bool help, version;
};

int config_parse(struct config *config, int argc, char **argv, struct error *err);
void config_print_help(void);
