/* Where a listing has got to, so that the loop thread can name one that hangs, and end one that
 * nobody wants. Any thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "proto/listing.h"

/* Zeroed, it is ready for use. */
struct scan_progress {
    _Atomic bool abandoned;
    _Atomic int64_t
        moved_at; /* when the file system last answered, or 0 if it is not being asked */
    pthread_mutex_t lock;
    struct sample_path place; /* the folder or the shard that is waited for */
};

/* The coarse clock is cheap enough to read for every file. */
static inline void progress_move(struct scan_progress *progress)
{
    atomic_store_explicit(&progress->moved_at, clock_ns(CLOCK_MONOTONIC_COARSE),
                          memory_order_relaxed);
}

static inline void progress_enter(struct scan_progress *progress, const char *root,
                                  const char *name)
{
    pthread_mutex_lock(&progress->lock);
    path_join(&progress->place, root, name);
    progress_move(progress);
    pthread_mutex_unlock(&progress->lock);
}

/* Before work that takes long by itself, such as sorting. */
static inline void progress_pause(struct scan_progress *progress)
{
    progress->moved_at = 0;
}

/* Returns the seconds for which it has stood still at `place`. */
static inline double progress_look(struct scan_progress *progress, struct sample_path *place)
{
    pthread_mutex_lock(&progress->lock);
    *place = progress->place;
    int64_t since = progress->moved_at;
    pthread_mutex_unlock(&progress->lock);
    return since ? (double)(clock_ns(CLOCK_MONOTONIC_COARSE) - since) / 1e9 : 0;
}
