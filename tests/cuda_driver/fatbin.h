/* Reads what `nvcc -fatbin --no-compress` writes: machine code and PTX for several GPUs. */
#pragma once

#include "tests/cuda_driver/driver.h"

struct code {
    bool ptx; /* else a cubin, which is an ELF file */
    const char *bytes;
    size_t size;
};

/* The part of `image` that a GPU of this compute capability would run. */
CUresult fatbin_choose(const void *image, int capability, struct code *code);
bool code_has_kernel(const struct code *code, const char *name);
