#include "daemon/pipeline/stages.h"

static _Thread_local struct stopwatch {
    enum job_stage stage;
    int64_t since, ns[JOB_WAITING + 1];
} stopwatch;

void stages_begin_job(void)
{
    stopwatch = (struct stopwatch){.stage = JOB_DECODING, .since = clock_ns(CLOCK_MONOTONIC)};
}

void stages_end_job(struct stage_times *totals)
{
    stage_enter(JOB_WAITING);
    totals->decode_ns += stopwatch.ns[JOB_DECODING];
    totals->augment_ns += stopwatch.ns[JOB_AUGMENTING];
}

enum job_stage stage_enter(enum job_stage stage)
{
    enum job_stage left = stopwatch.stage;
    if (stage == left)
        return left;
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    stopwatch.ns[left] += now - stopwatch.since;
    stopwatch.since = now;
    stopwatch.stage = stage;
    return left;
}
