/* How many slots a stream should have in use. More of them help only a trainer that waits at one
 * time although the workers rested at another; one that never waits can do with fewer.
 * Loop thread only. */
#pragma once

#include <stdbool.h>

struct depth_bounds {
    unsigned least;
    unsigned usual; /* keeps all the workers busy */
    unsigned most;  /* that it may grow to, beyond the usual */
};

/* Zeroed, it starts at the usual depth. */
struct depth {
    unsigned slots;
    struct depth_bounds bounds;
    unsigned settling;   /* offers that say nothing yet */
    unsigned rest_fades; /* offers for which the workers' last rest still counts */
    unsigned setbacks;   /* each doubles the window */
    struct depth_window {
        unsigned offers, fewest_waiting;
        bool rested;
    } window;
};

/* The usual depth only rises, since a mount that was slow once tends to be so again. */
void depth_bound(struct depth *depth, struct depth_bounds bounds);

/* The ring is empty through nobody's fault, as when an epoch begins. */
void depth_restart(struct depth *depth);

/* The workers have nothing to do for the stream, because finished batches fill its slots. */
void depth_note_rest(struct depth *depth);

/* A batch is offered, while `waiting` earlier ones have not been taken. */
void depth_note_offer(struct depth *depth, unsigned waiting);
