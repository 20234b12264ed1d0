#include "daemon/system/allowance.h"

void allowance_init(struct allowance *allowance, struct budget *budget)
{
    *allowance = (struct allowance){.budget = budget, .quota = UINT64_MAX};
}

bool allowance_try(struct allowance *allowance, uint64_t bytes)
{
    uint64_t quota = allowance->quota, used = allowance->used;
    do {
        if (bytes > quota - MIN(quota, used))
            return false;
    } while (!atomic_compare_exchange_weak(&allowance->used, &used, used + bytes));
    if (budget_try(allowance->budget, BUDGET_RINGS, bytes))
        return true;
    allowance->used -= bytes;
    return false;
}

void allowance_return(struct allowance *allowance, uint64_t bytes)
{
    budget_return(allowance->budget, BUDGET_RINGS, bytes);
    allowance->used -= bytes;
}

static struct ring_memory tighter(struct allowance *allowance, uint64_t by_user, uint64_t by_all)
{
    uint64_t quota = allowance->quota, left = quota - MIN(quota, by_user);
    uint64_t limit = budget_ring_limit(allowance->budget);
    if (left < limit - by_all)
        return (struct ring_memory){quota, left, true, "each user of this daemon has",
                                    "have memory raised under [limits] in its configuration"};
    return (struct ring_memory){limit, limit - by_all, false, "the daemon has",
                                "start stokerd with a larger --memory"};
}

struct ring_memory allowance_look(struct allowance *allowance)
{
    return tighter(allowance, allowance->used, budget_used(allowance->budget, BUDGET_RINGS));
}

struct ring_memory allowance_at_best(struct allowance *allowance)
{
    return tighter(allowance, 0, 0);
}
