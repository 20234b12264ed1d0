/* The daemon's state as JSON. Members are only ever added; docs/status.md describes them. */
#pragma once

#include "daemon/server/server.h"

/* Loop thread only. The caller frees the text. NULL without memory. Of other users' streams, the
 * viewer sees no text that could hold a path, unless it is root or the daemon's own user. */
char *status_json(struct server *server, uid_t viewer);
