#include "daemon/system/pressure.h"

#include "proto/base.h"

#define MOST_MARGIN (4 * GIB)
#define STEPS_BACK 8

/* What is left free for everyone else. */
static uint64_t margin_of(const struct machine *machine)
{
    return MIN(machine->memory / 16, MOST_MARGIN);
}

void pressure_observe(struct pressure *pressure, const struct machine *machine, uint64_t held,
                      int64_t now_ms)
{
    uint64_t reach = held + machine->available, margin = margin_of(machine);
    uint64_t most = reach - MIN(reach, margin), easy = most - MIN(most, margin / 2);
    if (easy <= pressure->current) {
        pressure->current = MIN(pressure->current, most);
        pressure->tight_at = now_ms;
    } else if (now_ms - pressure->tight_at >= PRESSURE_CALM_MS) {
        uint64_t next = pressure->current + pressure->full / STEPS_BACK;
        pressure->current = MIN(MIN(next, easy), pressure->full);
    }
}
