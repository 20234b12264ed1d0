/* A loader's saved state. Every release reads the states of all earlier ones; docs/determinism.md
 * has the format. */
#pragma once

#include "client/lib/cursor.h"

#define STATE_SIZE 256

void state_write(char text[STATE_SIZE], const struct cursor *cursor, const char *fingerprint);

/* Changes nothing when it fails. */
int state_read(const char *text, struct cursor *cursor, const char *fingerprint, struct error *err);
