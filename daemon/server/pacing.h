/* Keeps each user's floods of messages to about a tenth of the loop's time, by not listening to the
 * clients for a while. Loop thread only.
 *
 * A clock says when the time that was spent will have been paid for. All of a user's clients go by
 * the user's, so opening more of them gains nothing. A stream has its own besides, for an equal
 * part of that tenth, and is never held while it keeps within that. */
#pragma once

#include <uv.h>

#include "daemon/access/user.h"

struct paced {
    struct list link; /* among the held */
    struct user *user;
    int64_t own_clock; /* INT64_MAX without a stream */
    void (*resume)(struct paced *paced);
};

struct pacing {
    struct list held; /* in the order of their turns */
    uv_timer_t timer;
};

void pacing_init(struct pacing *pacing, uv_loop_t *loop);
void paced_init(struct paced *paced, struct user *user, void (*resume)(struct paced *paced));

/* `has_stream` is as things stand after the work that took this time. */
void paced_charge(struct paced *paced, int64_t cpu_ns, bool has_stream);

/* Returns whether the client has to wait. If so, `resume` is called when its turn comes. */
bool pacing_hold(struct pacing *pacing, struct paced *paced);

static inline bool paced_is_held(const struct paced *paced)
{
    return !list_empty(&paced->link);
}

static inline void paced_leave(struct paced *paced)
{
    list_remove(&paced->link);
}
