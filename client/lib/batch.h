/* A batch in the client: tensors in a leased slot, or in a copy of it. */
#pragma once

#include "client/lib/gpu.h"
#include "client/stoker.h"

#define MAX_DIMENSIONS 8

struct stoker_tensor {
    const char *name;
    stoker_dtype dtype;
    size_t ndim;
    int64_t shape[MAX_DIMENSIONS];
    void *data;
    int device;
};

struct stoker_batch {
    _Atomic unsigned users;
    struct lease lease; /* ended, if `copy` or `loan` has the slot's bytes */
    void *copy;
    struct gpu_loan *loan;
    void *small_parts; /* names, and the tensors that came inside the message */
    size_t tensor_count;
    struct stoker_tensor tensors[];
};

/* Takes over the lease, also when it fails. If that is the daemon's last slot, the batch is copied
 * and the slot returned, so that a program may keep any number of batches. With `gpu`, what lay in
 * the slot ends up there. */
int batch_from_ready(const Pb__Ready *ready, struct lease *lease, struct gpu_port *gpu,
                     stoker_batch **batch, struct error *err);
