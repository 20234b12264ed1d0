/* One visit to every sample of a dataset, with the same claim on the workers as a stream, which
 * tells its client how far it has come. Indexing and checking are sweeps. Loop thread only. */
#pragma once

#include "daemon/output/outbox.h"
#include "daemon/pipeline/sample.h"

struct sweep;

struct sweep_type {
    size_t size; /* of the structure that begins with the sweep */
    bool census; /* samples are decoded and measured; else they are only indexed */
    void (*count)(struct sweep *sweep, const struct sample *sample); /* on any worker */
    void (*report)(struct sweep *sweep); /* now and then, and once when it is over */
    void (*clear)(struct sweep *sweep);  /* may be NULL */
};

enum sweep_stage {
    SWEEP_OPENING, /* the task has it */
    SWEEP_WORKING, /* the pool has it */
    SWEEP_OVER,
};

struct sweep {
    const struct sweep_type *type;
    struct source source;  /* of its plan, only `decoding` counts */
    struct outbox *outbox; /* NULL once closed */
    enum sweep_stage stage;
    struct task task;
    struct error error; /* the task's */
    struct share share;
    struct work work;
    uv_timer_t timer;
};

/* NULL with the error. Later failures go to the outbox. No worker sees the sweep before the loop
 * runs again, so the caller may finish setting it up. */
struct sweep *sweep_start(const struct sweep_type *type, struct engine *engine,
                          const struct caller *caller, struct outbox *outbox, const Pb__Root *root,
                          int listing_fd, struct error *err);

/* Leaves out the samples that are left. The last report still comes. */
void sweep_cancel(struct sweep *sweep);

/* Cancels what is left. The outbox is never used again. */
void sweep_close(struct sweep *sweep);
