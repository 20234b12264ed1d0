/* One connection: its frames, its messages and its stream. Loop thread only. */
#pragma once

#include "daemon/pipeline/stream.h"
#include "daemon/server/pacing.h"
#include "daemon/server/scans.h"
#include "proto/frame.h"

struct client {
    struct server *server;
    struct list link;
    struct outbox outbox;
    int socket, pidfd;
    uv_poll_t socket_poll, pidfd_poll;
    int polled_events;
    unsigned open_handles;
    struct frame_reader reader;
    struct frame_writer writer;
    bool greeted, broken;

    struct caller caller;
    struct paced paced;
    unsigned weight; /* see admission.h */
    cpu_set_t cpus;
    struct scan_waiter scan;
    struct stream *stream;
    struct sweep *sweep;
    struct cache_errand *errand;
};

/* Takes over the socket. */
void client_start(struct server *server, int socket);
void client_close(struct client *client);
