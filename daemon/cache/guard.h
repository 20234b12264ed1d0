/* Touching a mapped file raises SIGBUS if it has been cut short, or its disk is full or failing.
 * This turns that into a result. Any thread. */
#pragma once

#include <stdbool.h>

/* Installs the handler. A SIGBUS outside guard_run() does what it did before. */
void guard_install(void);

/* False if `step` was abandoned at a fault, so it must own nothing and hold no lock. */
bool guard_run(void (*step)(void *context), void *context);
