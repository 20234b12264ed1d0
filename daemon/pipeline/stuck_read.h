/* Names a read that has not returned. Loop thread only. */
#pragma once

#include "daemon/pipeline/source.h"

struct stuck_read {
    struct sample_path path;
    double seconds;
};

static inline bool find_stuck_read(const struct source *source, const struct share *share,
                                   struct stuck_read *read)
{
    struct stuck stuck;
    if (!pool_find_stuck(&source->engine->pool, share, &stuck))
        return false;
    path_join(&read->path, source->root.path, stuck.name);
    read->seconds = stuck.seconds;
    return true;
}
