/* The daemon's log: one line per event on standard error, from any thread. */
#pragma once

#include "proto/base.h"

void log_line(const char *format, ...) PRINTF_LIKE(1);

/* From now on, standard error is a file that starts afresh when it reaches a megabyte. */
void log_cap(void);
