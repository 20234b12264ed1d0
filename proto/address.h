/* Where daemons listen. docs/daemon.md gives the order in which a client tries these. */
#pragma once

#include <sys/un.h>

#include "proto/error.h"

/* stokerd's exit status when another daemon has its socket. */
#define EXIT_ALREADY_RUNNING 3

#define SYSTEM_SOCKET "/run/stoker/stoker.sock"
#define SERVICE_ACCOUNT "stoker"

int address_from_path(struct sockaddr_un *address, const char *path, struct error *err);

/* $STOKER_SOCKET, or NULL. */
const char *address_named(void);

/* The socket of the user's own service. False inside a batch job or a container, where a daemon
 * outside would escape the job's limits or see other files, and when $STOKER_RUNTIME_DIR is set. */
bool address_of_user(struct sockaddr_un *address);

/* The same for the shared service. */
bool address_of_system(struct sockaddr_un *address);

/* Whether a client may send its paths to a socket of this owner, and believe the answers. */
bool address_owner_is_trusted(uid_t owner);

/* The socket of a daemon that clients start. Makes its directory, and checks who owns it. */
int address_of_personal(struct sockaddr_un *address, struct error *err);

/* Makes `path` with mode 0700 if it is absent, and refuses one that another user could change. */
int make_private_directory(const char *path, struct error *err);
