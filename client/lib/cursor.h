/* Where a loader is. The client alone keeps this, and asks for whatever follows it, so a new daemon
 * can take over at any step. It is arithmetic only. */
#pragma once

#include "client/lib/options.h"
#include "proto/error.h"
#include "proto/wire.h"

/* `position` counts the samples handed out over all ranks, padding and prefetch left out. */
struct place {
    uint64_t epoch, position;
};

struct pass {
    bool active;
    struct place start;
    uint64_t first;       /* the position of this rank's first sample */
    uint64_t count, done; /* of this rank's samples, with those that drop_last leaves out */
    uint64_t steps;       /* batches handed out */
    uint64_t reach;       /* `done`, had each of them been full */
    int64_t *indices;     /* `count` of them, if the order was given */
    uint32_t *batch_sizes;
    size_t batch_count;
};

struct cursor {
    const struct stoker_options *options;
    uint64_t size;   /* of the dataset */
    uint32_t labels; /* a checksum of its labels, for saved states */
    uint64_t seed;
    struct place next;  /* where the next pass starts */
    struct place saved; /* what a saved state says */
    struct pass pass;
};

uint64_t cursor_length(const struct cursor *cursor);
void cursor_set_epoch(struct cursor *cursor, uint64_t epoch);
void cursor_restore(struct cursor *cursor, uint64_t seed, struct place place);

/* Each ends the previous pass. After a failure the epoch has not advanced. */
int cursor_start(struct cursor *cursor, struct error *err);
int cursor_start_order(struct cursor *cursor, const int64_t *indices, size_t count,
                       const uint32_t *batch_sizes, size_t batch_count, struct error *err);

/* Fills the request for the rest of the pass, all but its id, and gives its descriptor or -1. */
int cursor_request(const struct cursor *cursor, Pb__Request *request, int *fd, struct error *err);

/* This rank's samples in the epoch of the pass, with those before a loaded position. Outside a
 * pass, in the next epoch. */
struct epoch_progress {
    uint64_t epoch, taken, samples;
};

struct epoch_progress cursor_progress(const struct cursor *cursor);

/* The size of the next batch; 0 at the end. */
uint64_t cursor_batch_size(const struct cursor *cursor);
void cursor_advance(struct cursor *cursor);

/* A finished pass saves the start of the next epoch; one that is left saves where it was. */
void cursor_finish(struct cursor *cursor);
void cursor_leave(struct cursor *cursor);
