/* Answers ListCaches, on a thread of its own. Loop thread only. */
#pragma once

#include "daemon/access/user.h"
#include "daemon/output/outbox.h"
#include "daemon/pipeline/engine.h"

struct cache_errand;

/* The outbox is sent a CacheReport or a Failure. `*errand` is set until then. */
void cache_errand_start(struct cache_errand **errand, struct engine *engine, struct user *user,
                        struct outbox *outbox, bool clear);

/* The work goes on, and nobody is answered. Takes NULL. */
void cache_errand_leave(struct cache_errand *errand);
