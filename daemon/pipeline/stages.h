/* Where a job's time goes. Each worker has a stopwatch on the monotonic clock, which costs no
 * system call, and so also runs while the worker has lost its CPU to another program. */
#pragma once

#include <stdatomic.h>

#include "proto/base.h"

enum job_stage {
    JOB_DECODING,   /* with what is fused into it, and the upkeep of the index and the caches */
    JOB_AUGMENTING, /* the steps that need pixels */
    JOB_WAITING,    /* for files, memory, a core or another worker */
};

struct stage_times {
    _Atomic int64_t decode_ns, augment_ns;
};

/* A job begins in JOB_DECODING. */
void stages_begin_job(void);
void stages_end_job(struct stage_times *totals);

/* Returns the stage that it leaves. */
enum job_stage stage_enter(enum job_stage stage);

static inline void stage_return(const enum job_stage *outer)
{
    stage_enter(*outer);
}

/* Until the end of the scope. */
#define IN_STAGE(stage) \
    __attribute__((cleanup(stage_return), unused)) enum job_stage outer_stage_ = stage_enter(stage)
