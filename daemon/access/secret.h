/* Users of a shared daemon share its caches, whose keys are hashes that are quick rather than
 * strong. With a secret in those hashes, nobody can work out a key that is another user's. */
#pragma once

#include "proto/error.h"

/* Reads the cache directory's secret, or makes one, and hands it to identity.h. */
int secret_load(const char *directory, struct error *err);
