/* Life as a service: under systemd, or detached from the client that started us. */
#pragma once

#include "proto/error.h"

/* The socket that systemd listens on for us, or -1. */
int service_take_socket(void);

/* Tells systemd, if it is listening, "READY=1" or the like. */
void service_notify(const char *state);

void service_notify_reloading(void);

/* How often systemd wants to be told "WATCHDOG=1", or 0. */
uint64_t service_watchdog_ms(void);

/* Drops what was inherited from a trainer: descriptors beyond stdio, and its directory. */
void service_leave_client(void);

/* Returns in a child that is nobody's to wait for, while the parent exits with success. */
int service_detach(struct error *err);
