/* A stream's transform and output format, checked once when it opens. Immutable afterwards, so any
 * worker may use it. */
#pragma once

#include "daemon/gpu/program.h"
#include "daemon/pipeline/mixing.h"
#include "daemon/pipeline/sequence.h"
#include "daemon/targets/outputs.h"

#define MAX_VIEWS 32

/* One of the images that each sample becomes. Most plans have one, with no steps of its own. */
struct plan_view {
    struct sequence steps;
    struct store store;
    unsigned output;
};

struct plan {
    struct sequence shared; /* the steps before the one that makes views, or all */
    size_t prefix; /* how many of those give the same levels at every visit, and move no targets */
    struct plan_view *views;
    unsigned view_count;
    struct outputs outputs;
    struct target_outputs targets;
    struct mixer mixer;
    struct decode_options decoding;
    bool reduce; /* decode="fast" */

    char cpu_reason[CPU_REASON_SIZE]; /* why the GPU cannot run it, or empty */
    struct program_needs needs;
};

/* Refuses, by name, whatever in `open` this daemon does not know. Clear the plan either way. */
int plan_init(struct plan *plan, const Pb__OpenStream *open, const struct annotations *annotations,
              unsigned cpu, struct error *err);
void plan_clear(struct plan *plan);

/* Makes a sample's pieces from a canvas that has had the first `done` steps. Of `draws`, the seed,
 * epoch and position count. */
int plan_run(const struct plan *plan, struct canvas *canvas, size_t done, const struct draws *draws,
             struct error *err);

/* Only the steps of the prefix. */
int plan_run_prefix(const struct plan *plan, struct canvas *canvas, struct error *err);

/* Once all samples of a batch have written their scripts. The mixing may be NULL. */
void plan_end_program(const struct plan *plan, struct program *program,
                      const struct mixing *mixing);
