/* Names a read that has not returned. Loop thread only. */
#pragma once

#include <stdio.h>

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
    const char *root = *stuck.name == '/' ? "" : source->root.path;
    snprintf(read->path.text, sizeof(read->path.text), "%s%s%s", root, *root && root[1] ? "/" : "",
             stuck.name);
    read->seconds = stuck.seconds;
    return true;
}
