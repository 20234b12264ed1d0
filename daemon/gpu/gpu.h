/* The daemon's side of GPU batches: a stream's slots in GPU memory, filled from its host slots by
 * a copy, or by the kernels.
 *
 * A GPU has a context and an upload thread only while some stream uses it, and the driver is not
 * loaded before the first one asks. Uploads run on that thread, so they overlap the decoding of
 * the next batches. An error that spoils the whole process is noted on disk and ends the daemon;
 * the next daemon leaves that GPU alone.
 *
 * gpu_ring_open() and gpu_ring_close() block, so the loop thread calls only the others. */
#pragma once

#include "daemon/output/slot.h"
#include "proto/gpu_id.h"

struct gpu_ring;

/* `notes` is how the paths of the notes begin. The error says why memory cannot be shared. */
struct gpu_ring *gpu_ring_open(const struct gpu_id *id, const char *notes, struct error *err);

/* No upload may be under way. Slots that a client has imported stay its own. Takes NULL. */
void gpu_ring_close(struct gpu_ring *ring);

/* Of its GPU on the PCI bus, as sysfs names it; or "". */
const char *gpu_ring_address(const struct gpu_ring *ring);

/* What it has on the GPU. */
struct gpu_bytes {
    uint64_t slots, scratch;
};
struct gpu_bytes gpu_ring_bytes(const struct gpu_ring *ring);

/* The upload thread's from gpu_ring_upload() until `letter` is posted. */
struct upload {
    struct list link;
    struct gpu_ring *ring;
    unsigned slot;
    uint64_t slot_bytes;
    struct slot_memory *staging; /* is pinned for as long as it exists */
    uint64_t bytes;
    const struct program *program; /* if that is what the staging holds, and not the batch */
    bool unasked;                  /* the client has not asked for kernels */
    bool frees_scratch;            /* no programs are to be expected */
    struct engine *engine;
    struct letter *letter;

    struct error *error; /* filled on a failure */
    /* Either of these leaves the slot unfilled, and the batch to the CPU. */
    struct error refusal; /* why the kernels cannot be used */
    bool stale;           /* some file does not match its index */
};

/* When the letter comes, the bytes are in the slot. One without staging only frees the scratch. */
void gpu_ring_upload(struct upload *upload);

/* Loop thread, once an upload to the slot has succeeded. Gives its size, and returns its descriptor
 * if the client has not had it yet, else -1. */
int gpu_ring_take_slot(struct gpu_ring *ring, unsigned slot, uint64_t *size);
