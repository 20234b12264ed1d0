/* Reads the configuration file, which docs/shared.md describes. Not with inih, which cuts a
 * section's name, here a path, at 50 bytes without a word. */
#pragma once

#include "daemon/config.h"

/* `name` is for messages, which also give the line. May block, to look up groups. */
int config_read(struct config *config, struct policy *policy, FILE *file, const char *name,
                struct error *err);
