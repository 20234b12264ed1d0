/* Keeps connections from using up the descriptors and the memory that streams need, by closing
 * those that hold the most for the least. Loop thread only. */
#pragma once

#include "daemon/server/client.h"

/* Notes what the client holds now, and closes clients, this one perhaps, while that is too much.
 * Returns whether this one is still open. */
bool admission_review(struct client *client);

void admission_leave(struct client *client);
