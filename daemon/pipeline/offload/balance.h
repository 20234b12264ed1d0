/* How many of a stream's batches compute="auto" gives the GPU. Our kernels take time from the
 * trainer's, so the only measure is how fast the trainer takes batches.
 *
 * It tries the next share up while the trainer waits, and the next one down now and then.
 * More of the GPU has to make the trainer clearly faster; less has only to make it no
 * slower. A trial that fails comes back half as often, until the trainer's pace changes.
 * Loop thread only. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WHOLE_SHARE 16

/* Zeroed, it starts with no share. */
struct balance {
    int level, trial; /* the trial is -1, 0 or 1 */
    double rate;      /* of late at that level, in batches a second */
    double usual_rate;
    struct direction {
        unsigned failures, windows_left;
    } up, down;

    struct window {
        unsigned offers, hungry, looks;
        int64_t taken, ns;
    } window;
    unsigned settled; /* offers since the last change or pause */
    int64_t last_ns, typical_ns;
    unsigned last_waiting;
};

/* Out of WHOLE_SHARE. */
unsigned balance_share(const struct balance *balance);

/* A batch is offered, while `waiting` earlier ones have not been taken. The stream has up to
 * `slots` batches under way. True if a trial begins. */
bool balance_observe(struct balance *balance, int64_t now_ns, unsigned waiting, unsigned slots);

/* Ranks that share the CPUs and step together show a gain only together. So a stream whose pace is
 * the leader's makes the same trial. */
void balance_join(struct balance *balance, const struct balance *leader);

/* The time until the next offers says nothing, as between two epochs. */
void balance_pause(struct balance *balance);
