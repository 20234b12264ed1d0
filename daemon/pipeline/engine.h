/* What all streams share. */
#pragma once

#include "daemon/access/policy.h"
#include "daemon/cache/index_store.h"
#include "daemon/cache/memory_cache.h"
#include "daemon/pipeline/pool.h"
#include "kernels/dsp.h"

struct engine {
    /* Any thread. */
    const char *notes; /* how the paths of files that outlive this daemon begin */
    unsigned cpu;      /* the instruction sets that kernels may use */
    struct dsp dsp;
    struct jpeg_dsp jpeg;
    bool use_index;       /* else libjpeg-turbo decodes every JPEG */
    uint64_t gpu_scratch; /* for each stream, or 0 to go by its batches */
    unsigned gpu_share;   /* in percent, for compute="auto"; any more leaves it to the balance */
    struct index_store index;
    struct disk_cache *disk_cache;
    struct budget budget;
    struct steward steward;
    struct memory_cache memory_cache;
    struct mailbox mailbox;

    /* Loop thread only. */
    uv_loop_t *loop;
    struct policy *policy;
    uint64_t descriptor_limit;
    struct pool pool;
    struct list streams;
    unsigned batches_in_flight;
    unsigned sweeps;          /* that are at work */
    unsigned starved_streams; /* that cannot get the memory for even one batch */
    uint64_t streams_opened, samples;
};
