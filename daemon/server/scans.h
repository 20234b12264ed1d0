/* Listings under way. Clients that ask for a dataset while it is being listed share the result, so
 * eight ranks cost one scan. Nothing is kept afterwards. Loop thread only. */
#pragma once

#include "daemon/access/user.h"
#include "daemon/dataset/shards.h"
#include "daemon/output/outbox.h"
#include "daemon/pipeline/engine.h"
#include "daemon/pipeline/stuck_read.h"

struct scans {
    struct engine *engine;
    struct list all;          /* running or waiting, the oldest first */
    uint64_t started, joined; /* requests that began a scan, and those that shared another's */
    struct shard_tally shards;
};

struct scan_waiter {
    struct list link;
    struct outbox *outbox;
    struct scan *scan; /* while it is linked */
};

void scans_init(struct scans *scans, struct engine *engine);
void scan_waiter_init(struct scan_waiter *waiter, struct outbox *outbox);

/* Takes a ListFolder or a ListShards. The waiter is sent a Listing or a Failure. Fails if it is
 * waiting already. */
int scans_join(struct scans *scans, struct scan_waiter *waiter, const struct caller *caller,
               const Pb__ClientMessage *request, struct error *err);

void scans_leave(struct scan_waiter *waiter);

/* Each finds the listing that has waited longest for the file system, if that is over a second: of
 * those whose paths the viewer may see, or of those that hold up the waiter. */
bool scans_find_stuck(struct scans *scans, uid_t viewer, struct stuck_read *stuck);
bool scan_waiter_find_stuck(const struct scan_waiter *waiter, struct stuck_read *stuck);
