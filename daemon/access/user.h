/* What one UID is using. A user's record lasts as long as the daemon, since memory that is charged
 * to it may outlive all of its connections. Loop thread only, except where it says otherwise. */
#pragma once

#include "daemon/access/policy.h"
#include "daemon/system/allowance.h"
#include "proto/list.h"

struct user {
    struct list link;
    uid_t uid;
    unsigned connections;
    unsigned weight;          /* of what those hold; see admission.h */
    unsigned errands;         /* streams, sweeps, listings and reports, until they have ended */
    unsigned starved_streams; /* that wait for the user's own quota */
    unsigned busy_shares;     /* under the pool's lock */
    int64_t loop_clock;       /* see pacing.h */
    struct allowance memory;  /* any thread */
};

/* A client, as those who work for it see it. */
struct caller {
    struct credentials who;
    struct user *user;
};

/* Finds or adds the record. NULL without memory. */
struct user *users_find(struct list *users, uid_t uid, struct budget *budget,
                        const struct limits *limits);

void users_set_limits(struct list *users, const struct limits *limits);
void users_clear(struct list *users);

/* Whether the user may begin one more errand. */
int user_check_errands(const struct user *user, const struct limits *limits, struct error *err);
