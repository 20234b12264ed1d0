/* The memory of one slot: a sealed memfd that the daemon writes and never reads back. It belongs to
 * one thread at a time, and is charged to the budget for as long as it exists. */
#pragma once

#include "daemon/system/allowance.h"
#include "daemon/system/mailbox.h"
#include "proto/memfd.h"

struct slot_memory {
    struct allowance *allowance;
    struct mapping host;
    int unsent_fd;   /* until the client has been sent it; then -1 */
    void *pinned_by; /* the GPU that uploads from it, or NULL */
    void (*unpin)(struct slot_memory *memory);
    bool wipe;
    struct task disposal;
};

/* ERROR_MEMORY if the budget has no room. Pages come when they are first written. */
struct slot_memory *slot_memory_new(struct allowance *allowance, uint64_t size, struct error *err);

/* With `wipe`, the pages go even though a client maps them, so it must not be holding a batch in
 * them. That takes milliseconds. Takes NULL. */
void slot_memory_free(struct slot_memory *memory, bool wipe);

/* The same for the loop thread, which leaves the work to another. */
void slot_memory_dispose(struct slot_memory *memory, bool wipe, struct mailbox *mailbox);
