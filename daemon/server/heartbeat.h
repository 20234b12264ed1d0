/* The answer to Ping. Loop thread only. */
#pragma once

#include "daemon/server/client.h"

void heartbeat_answer(struct client *client);
