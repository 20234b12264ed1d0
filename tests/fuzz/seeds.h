/* TARGET_seeds FOLDER writes the inputs that TARGET_fuzz starts from. Any failure aborts. */
#pragma once

#include "tests/fuzz/script.h"

/* Each target's own. It runs in the folder. */
void write_seeds(void);

/* Begins the next file, and returns its name. */
const char *seed_begin(void);
void seed_append(const void *data, size_t size);

#define SEED_BYTES(...) seed_append((uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))

/* For a script that damages a store: a step, and operands of the size that its low 3 bits take. */
void seed_step(uint8_t code, uint16_t offset, const int operand_sizes[8]);
