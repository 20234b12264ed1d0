/* Keeps clients that flood the daemon with messages to a tenth of the loop's time, by not listening
 * to them for a while. Loop thread only.
 *
 * A clock says when the time that was spent on a client will have been paid for. All of a user's
 * connections without a stream share one, so opening more of them gains nothing. */
#pragma once

#include <uv.h>

#include "proto/list.h"

struct paced {
    struct list link; /* among the held */
    int64_t own_clock, *user_clock;
    bool alone; /* it goes by its own clock */
    void (*resume)(struct paced *paced);
};

struct pacing {
    struct list held; /* in the order of their turns */
    unsigned held_alone;
    uv_timer_t timer;
};

void pacing_init(struct pacing *pacing, uv_loop_t *loop);
void paced_init(struct paced *paced, int64_t *user_clock, void (*resume)(struct paced *paced));

void pacing_charge(struct pacing *pacing, struct paced *paced, int64_t cpu_ns);

/* Returns whether the client has to wait. If so, `resume` is called when its turn comes. */
bool pacing_hold(struct pacing *pacing, struct paced *paced);

static inline bool paced_is_held(const struct paced *paced)
{
    return !list_empty(&paced->link);
}

/* What it has not paid for falls to its user. */
void pacing_leave(struct pacing *pacing, struct paced *paced);
