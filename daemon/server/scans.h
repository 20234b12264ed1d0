/* Listings under way. Clients that ask for a folder while it is being listed share the result, so
 * eight ranks cost one scan. Nothing is kept afterwards. Loop thread only. */
#pragma once

#include "daemon/output/outbox.h"
#include "daemon/system/mailbox.h"

struct scan_waiter {
    struct list link;
    struct outbox *outbox;
};

void scan_waiter_init(struct scan_waiter *waiter, struct outbox *outbox);

/* The waiter is sent a Listing or a Failure. Fails if it is waiting already. */
int scans_join(struct list *scans, struct mailbox *mailbox, struct scan_waiter *waiter,
               const Pb__ListFolder *request, struct error *err);

void scans_leave(struct scan_waiter *waiter);
