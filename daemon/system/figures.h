/* The kernel's small text files in /proc and /sys. */
#pragma once

#include "proto/base.h"

/* False, with an empty text, if it cannot be read. A longer file is cut short. */
bool figures_read(const char *folder, const char *name, char *text, size_t size);

/* The number after `key` at the start of a line, in bytes if it is given in kB; else `absent`. The
 * key ends with its separator, as "MemAvailable:" and "active_file " do. */
uint64_t figures_find(const char *text, const char *key, uint64_t absent);
