/* A stream's account of time: its totals, and what they were during the last few seconds. It is
 * brought up to date by events and by status, so it needs no timer. Loop thread only. */
#pragma once

#include "daemon/pipeline/pool.h"
#include "daemon/pipeline/stages.h"
#include "proto/wire.h"

#define METER_MARKS 12

/* Totals, none of which ever falls. Times are in nanoseconds. */
struct reading {
    int64_t at;
    int64_t taken;           /* samples */
    int64_t waited;          /* by the trainer, in next() */
    int64_t hungry;          /* of that, while no batch was ready and one was being made */
    int64_t busy;            /* some batch was being made */
    int64_t gpu;             /* some batch was being uploaded, or made by the kernels */
    int64_t disk_wait, read; /* the workers', off and on the CPU */
    int64_t decode, augment; /* their other CPU time */
    int64_t working;         /* what that took by the clock */
};

struct meter {
    struct stage_times stages; /* the workers add to these */

    const struct share *share;
    int64_t opened_at, taken_at; /* when `taken` was last seen to grow */
    uint64_t offered;            /* samples */
    bool making;                 /* since the last reading */
    int64_t gpu_done_at, decode_seen, augment_seen;
    struct reading now, marks[METER_MARKS];
    uint64_t mark_count;
};

void meter_init(struct meter *meter, const struct share *share);

/* Call it whenever batches begin or end. `making`: some batch is in flight from now on. `dry`: none
 * is waiting for the trainer. */
void meter_update(struct meter *meter, const struct gauges *gauges, int64_t now, bool making,
                  bool dry);

/* After the update for that batch. */
void meter_note_offer(struct meter *meter, uint32_t samples);
void meter_note_gpu(struct meter *meter, int64_t handed_at, int64_t now);

/* What the totals have gained in the last few seconds. Its `at` is the length of that time. */
struct reading meter_recent(const struct meter *meter);
