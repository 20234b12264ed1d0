/* What workers see of a stream: where its samples are and what to do with them. Immutable once the
 * stream is open. */
#pragma once

#include "daemon/dataset/root.h"
#include "daemon/gpu/gpu.h"
#include "daemon/pipeline/engine.h"
#include "daemon/pipeline/plan.h"
#include "daemon/pipeline/reuse.h"
#include "daemon/pipeline/stages.h"
#include "proto/listing.h"

struct source {
    struct engine *engine;
    struct root root;
    int root_fd;
    struct listing listing;
    struct annotations annotations;
    struct plan plan;
    struct gpu_ring *gpu;       /* if the slots that are lent are GPU memory */
    struct reuse *reuse;        /* NULL in a sweep */
    struct stage_times *stages; /* likewise */
    bool sizes_only;            /* a census reads no more of a sample than tells its size */
};
