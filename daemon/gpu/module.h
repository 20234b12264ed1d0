/* The kernels on one GPU. For the card's thread, in its context. */
#pragma once

#include "daemon/gpu/program.h"
#include "proto/cuda/context.h"

struct engine;

/* Zeroed, it has not been tried. */
struct module {
    CUmodule handle;
    CUfunction functions[KERNEL_COUNT];
    struct error verdict; /* the last failure */
};

/* Loads the kernels and checks them against the CPU, unless that is done. ERROR_UNSUPPORTED is
 * final, and after any other failure the next call tries again. */
int module_prepare(struct module *module, const struct context *context,
                   const struct engine *engine, struct error *err);
void module_unload(struct module *module);

/* Uploads a program into `memory`, queues its launches, and waits once. Returns 1 if some file did
 * not match its index. */
int module_run(const struct module *module, const struct context *context,
               const struct program *program, CUdeviceptr memory, CUdeviceptr slot,
               struct error *err);
