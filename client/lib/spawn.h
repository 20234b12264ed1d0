/* Starts a personal daemon. */
#pragma once

#include "proto/address.h"

/* Returns once the daemon listens on `address`, or has found that another is about to. */
int spawn_daemon(const struct sockaddr_un *address, struct error *err);

/* Adds the last line of the log of the personal daemon on `address`, if there is one. */
void error_append_log(struct error *err, const struct sockaddr_un *address);
