/* How much of its budget the daemon may use, given what the machine has free. It backs off at once,
 * and comes back in steps, after a calm and only into a clear surplus. */
#pragma once

#include "daemon/system/machine.h"

#define PRESSURE_CALM_MS 2000

struct pressure {
    uint64_t full, current;
    int64_t tight_at; /* when there was last no surplus */
};

/* `held` is what the daemon has, which the machine does not count as available. */
void pressure_observe(struct pressure *pressure, const struct machine *machine, uint64_t held,
                      int64_t now_ms);
