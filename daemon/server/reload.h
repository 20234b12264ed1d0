/* Reads the configuration again, on a thread of its own, since groups and roots may be slow to
 * answer. Streams that are open are left as they are. Loop thread only. */
#pragma once

#include "daemon/config.h"
#include "daemon/system/mailbox.h"

struct reload {
    struct task task;
    bool running, again;
    struct config config; /* with the next two, the task's until it finishes */
    struct policy *policy;
    struct error error;
};

struct server;

void reload_start(struct server *server);
