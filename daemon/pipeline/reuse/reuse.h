/* What a stream keeps of its work, and where it looks for work that has been done: its shelves,
 * their keys, and the choice between them. Any thread, once it is open. */
#pragma once

#include <stdatomic.h>

#include "daemon/cache/disk_cache.h"
#include "daemon/cache/memory_cache.h"
#include "daemon/pipeline/reuse/thrift.h"
#include "proto/wire.h"

struct source;

#define SHELF_NONE SHELF_KINDS

struct reuse {
    Pb__Cache mode;
    bool has[SHELF_KINDS];                /* whether it looks for that kind */
    struct identity recipes[SHELF_KINDS]; /* all that an entry depends on, beside its sample */
    struct shelf *shelves[SHELF_KINDS];
    struct disk_shelf *on_disk[SHELF_KINDS]; /* in place of the first three, with cache="disk" */
    _Atomic bool has_follower;               /* that will want its finished samples */
    _Atomic bool relies_on_pixels;           /* although it has a prefix */

    /* Sums over the samples that were not found. */
    struct cost {
        _Atomic uint64_t samples, bytes, ns;
    } costs[SHELF_WINDOW];

    struct thrift thrift; /* counts only with cache="auto" */

    _Atomic uint64_t hits[SHELF_KINDS], misses;
};

/* On the loop thread, once the source has its plan. */
void reuse_init(struct reuse *reuse, const struct source *source, const Pb__OpenStream *open);

/* These two may block, so not on the loop thread. */
void reuse_open(struct reuse *reuse, const struct source *source);
void reuse_close(struct reuse *reuse);

/* `draws` has what else a finished sample depends on, or is NULL. */
struct identity reuse_key(const struct reuse *reuse, enum shelf_kind kind, struct identity sample,
                          const uint64_t draws[5]);

/* An entry of this kind would have had so many bytes, and saved so much time. */
void reuse_count(struct reuse *reuse, enum shelf_kind kind, uint64_t bytes, uint64_t ns);

/* What reading a file has kept a worker waiting, on average. */
uint64_t reuse_wait_ns(const struct reuse *reuse);

/* The kind to keep now of a sample that was not found, or SHELF_NONE. The GPU takes only files. */
enum shelf_kind reuse_choose(const struct reuse *reuse, const struct source *source, bool for_gpu);

/* Once that has been SHELF_PIXELS. */
void reuse_rely_on_pixels(struct reuse *reuse);
