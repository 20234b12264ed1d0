/* Tells a frozen daemon from one that has nothing to say yet. It counts only the time for which its
 * session has kept looking, so a trainer that was stopped or busy holds nothing against the daemon.
 * Zeroed, it is ready for use. */
#pragma once

#include <sys/un.h>

#include "proto/error.h"
#include "proto/wire.h"

/* A session looks at least so often while it waits. */
#define PULSE_LOOK_MS 500

struct pulse {
    struct sockaddr_un address;
    pid_t pid;            /* of the daemon, or 0 if this process cannot see it */
    int64_t looked_at;    /* when nothing was last found, or 0 */
    int64_t silent_ms;    /* since the daemon was last heard */
    int64_t allowance_ms; /* of that, what is put down to a slow machine */
    int64_t probed_at;
    bool runnable; /* as the kernel said then */
    bool pinged, warned;
    uint64_t stuck_named; /* a hash of the path */
};

/* The kernel names whoever listens on the socket, which may be systemd. */
void pulse_note_listener(struct pulse *pulse, pid_t pid);
void pulse_note_welcome(struct pulse *pulse, const Pb__Welcome *welcome);
void pulse_note_message(struct pulse *pulse);
void pulse_note_pong(struct pulse *pulse, const Pb__Pong *pong);

/* A look has found nothing. Returns 1 if a Ping is due, and fails once the daemon counts as frozen.
 * Warnings go to report_warning(). */
int pulse_note_silence(struct pulse *pulse, struct error *err);
