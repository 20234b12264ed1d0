/* The event loop: accepts clients, sizes the pool, and stops cleanly. Loop thread only. */
#pragma once

#include "daemon/config.h"
#include "daemon/pipeline/engine.h"
#include "daemon/server/listener.h"
#include "daemon/server/pacing.h"
#include "daemon/server/reload.h"
#include "daemon/server/scans.h"
#include "daemon/system/machine.h"

struct server {
    const struct config *config;
    struct listener *listener;
    struct machine machine;
    struct engine engine;
    const char *simd;
    struct error io_uring_refusal; /* ERROR_NONE unless it was wanted and cannot be had */
    cpu_set_t cpus;                /* that the workers run on */

    uv_loop_t loop;
    uv_poll_t accepting;
    uv_signal_t signals[3];
    uv_timer_t idle_timer, accept_timer, stop_timer, watchdog;
    struct list clients, users;
    unsigned weight; /* of all clients; see admission.h */
    struct pacing pacing;
    struct reload reload;
    struct scans scans;
    int64_t started_at;
    bool stopping, has_landlock;
    char notes[PATH_MAX + 8];
};

/* Serves until it is told to stop, and closes the listener. Takes over the policy. */
int server_run(const struct config *config, struct policy *policy, struct listener *listener,
               bool has_landlock, struct error *err);

void server_stop(struct server *server, const char *reason);

/* A client has come, gone, or asked for work. */
void server_clients_changed(struct server *server);
