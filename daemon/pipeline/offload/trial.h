/* The check of a card before its first use: built-in images go through a few transforms on the CPU
 * and through the kernels, and every byte must agree. */
#pragma once

#include "daemon/gpu/program.h"
#include "daemon/pipeline/engine.h"

struct trial_runner {
    /* Runs a program on a slot that holds `out`, and reads it back. Returns as module_run(). */
    int (*run)(const struct trial_runner *runner, const struct program *program, void *out,
               size_t size, struct error *err);
};

/* Any thread. It takes a few MiB, outside the budget. Wrong bytes are ERROR_UNSUPPORTED. */
int trial_run(const struct engine *engine, const struct trial_runner *runner, struct error *err);
