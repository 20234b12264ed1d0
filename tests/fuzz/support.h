/* What the fuzzers of the daemon's own code share. */
#pragma once

#include "proto/error.h"
#include "tests/fuzz/script.h"

/* Defines what takes the place of a function that meson.build has the linker wrap. */
#define WRAP(type, name, parameters)                      \
    type fake_##name parameters __asm__("__wrap_" #name); \
    type fake_##name parameters

/* A folder that is made at the first call, and goes at exit. */
const char *scratch_folder(void);

/* Replaces a file beneath that folder, and makes the folders above it. Returns its path. */
const char *put_file(const char *name, const void *data, size_t size);

/* A failure must have a code and a cause. Returns whether it is a success. */
bool succeeded(int result, const struct error *err);

/* Among the first 64. */
int count_descriptors(void);
