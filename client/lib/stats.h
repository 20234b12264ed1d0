/* Fetches one stream's part of the daemon's status. It has a connection of its own, so that the
 * answer does not queue behind batches that have not been taken. Zeroed, it is ready for use. */
#pragma once

#include "client/lib/feed.h"

struct stats_query {
    struct session *session; /* while the answer is awaited */
    uint64_t opening;        /* the feed's, when the question was put */
};

/* Returns 1 with JSON for the caller to free, or 0 at the deadline. */
int stats_fetch(struct stats_query *query, struct feed *feed, int64_t deadline, char **json,
                struct error *err);

void stats_clear(struct stats_query *query);
