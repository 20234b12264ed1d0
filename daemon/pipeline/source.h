/* What workers see of a stream: where its samples are and what to do with them. Immutable once the
 * stream is open. */
#pragma once

#include "daemon/access/user.h"
#include "daemon/dataset/root.h"
#include "daemon/gpu/gpu.h"
#include "daemon/pipeline/engine.h"
#include "daemon/pipeline/plan.h"
#include "daemon/pipeline/reuse/reuse.h"
#include "daemon/pipeline/stages.h"
#include "proto/listing.h"

struct source {
    struct engine *engine;
    struct user *user;
    struct root root;
    struct listing listing;
    struct annotations annotations;
    struct plan plan;
    struct gpu_ring *gpu;       /* if the slots that are lent are GPU memory */
    struct reuse *reuse;        /* NULL in a sweep */
    struct stage_times *stages; /* likewise */
    bool sizes_only;            /* a census reads no more of a sample than tells its size */
};

/* On the loop thread. It counts among the user's errands until its owner says otherwise. */
static inline void source_init(struct source *source, struct share *share, struct engine *engine,
                               const struct caller *caller)
{
    source->engine = engine;
    source->user = caller->user;
    source->user->errands++;
    root_init(&source->root, permit_for(engine->policy, &caller->who));
    share_init(share);
    share->user_shares = &source->user->busy_shares;
}
