/* A second fence around a confined daemon, which holds even if a decoder is taken over: the kernel
 * refuses it every file but the roots, its own folders and the system's. It can never be widened.
 */
#pragma once

#include "daemon/access/policy.h"

/* Comes before any thread is started. `readable` and `writable` are folders, each list ended by
 * NULL. Fails with ERROR_UNSUPPORTED, and changes nothing, where the kernel lacks Landlock. */
int landlock_confine(const struct policy *policy, const char *const *readable,
                     const char *const *writable, struct error *err);
