/* What the kernel says of the process on the other end of a socket. Both fail with errno. */
#pragma once

#include "daemon/access/policy.h"

/* The caller frees the groups, after a failure too. */
int peer_identify(int socket, struct credentials *who);

/* A descriptor that becomes readable when the process ends. There is none on an old kernel, or for
 * a process in another PID namespace. ESRCH means that it has ended already. */
int peer_watch(pid_t pid);
