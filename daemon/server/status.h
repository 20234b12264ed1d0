/* The daemon's state as JSON. Members are only ever added; docs/daemon.md describes them. */
#pragma once

#include "daemon/server/server.h"

/* Loop thread only. The caller frees the text. NULL without memory. */
char *status_json(struct server *server);
