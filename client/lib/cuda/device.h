/* One GPU in this process: its context, the memory that batches lie in, and the fences that say
 * when that memory is free again. Everything but gpu_loan_drop() happens between device_enter() and
 * device_leave(), one thread at a time. */
#pragma once

#include <pthread.h>

#include "client/lib/gpu.h"
#include "proto/cuda/memory.h"
#include "proto/list.h"

/* An imported slot, or memory of our own. */
struct block {
    struct gpu_memory memory;
    struct list link; /* among the spares */
    unsigned users;   /* a port's slot, and a loan */
};

struct gpu_loan {
    struct device *device;
    uint64_t port; /* its number, since the port may be gone */
    struct block *block;
    struct lease lease; /* if the block is the daemon's */
    struct gpu_loan *next_dropped;
    struct list link;
    CUevent fence; /* on the last of the loans that it covers */
};

/* Never freed. The context is held while there are ports or blocks. */
struct device {
    int ordinal;
    CUdevice handle;
    struct gpu_id id;
    struct list link;
    _Atomic(struct gpu_loan *) dropped; /* a stack, pushed from any thread */

    pthread_mutex_t lock;
    struct context context;
    struct visit visit;
    unsigned ports, blocks;
    uint64_t last_port;
    struct list unfenced, fenced; /* of loans, oldest first */
    struct list spares;           /* our own blocks, ready for use */
    bool can_record;              /* the driver has cuCtxRecordEvent */
};

int device_find(int ordinal, struct device **device, struct error *err);

/* Takes the lock and makes the context current, opening it if need be. */
int device_enter(struct device *device, struct error *err);
void device_leave(struct device *device);

/* Each gives a block with one user. */
int device_import(struct device *device, int fd, uint64_t size, struct block **block,
                  struct error *err);
int device_allocate(struct device *device, uint64_t size, struct block **block, struct error *err);

/* No queued work may use the block. Takes NULL. */
void device_unref_block(struct device *device, struct block *block);
void device_free_spares(struct device *device);

#define ANY_PORT 0

/* As gpu_port_collect(). It serves every port, and counts the loans of one. */
int device_collect(struct device *device, uint64_t port, bool urgent, struct error *err);

/* How many of the session's slots will come back without the trainer's doing. */
unsigned device_returning_slots(struct device *device, const struct session *session);
