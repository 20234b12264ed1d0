/* One user's part of the memory that the budget has for rings. Any thread. */
#pragma once

#include <stdatomic.h>

#include "daemon/system/budget.h"

struct allowance {
    struct budget *budget;
    _Atomic uint64_t quota, used;
};

/* With no quota of its own. */
void allowance_init(struct allowance *allowance, struct budget *budget);

bool allowance_try(struct allowance *allowance, uint64_t bytes);
void allowance_return(struct allowance *allowance, uint64_t bytes);

/* Of the quota and the budget's rings, the one that has less room. */
struct ring_memory {
    uint64_t limit, room;
    bool by_quota;
    const char *whose;  /* completes "the MiB that ..." */
    const char *remedy; /* how to get more */
};
struct ring_memory allowance_look(struct allowance *allowance);

/* The same for the one that is smaller, as if nothing were in use. */
struct ring_memory allowance_at_best(struct allowance *allowance);
