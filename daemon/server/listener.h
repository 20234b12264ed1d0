/* The listening socket: systemd's, or one of our own with a lock that is held for life. */
#pragma once

#include "proto/address.h"

struct listener {
    int fd, lock;
    struct sockaddr_un address;
};

/* `path` may be NULL for the default. A shared socket is open to the daemon's group. Another daemon
 * on the same socket is ERROR_DAEMON. */
int listener_open(struct listener *listener, const char *path, bool shared, struct error *err);

/* After a fork: clients take the last process that has listened for the daemon. */
void listener_claim(struct listener *listener);

/* Removes a socket of our own, and lets the next daemon start. */
void listener_close(struct listener *listener);
