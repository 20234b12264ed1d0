/* The dataset that a command names. The caller frees it, also after a failure. */
#pragma once

#include "client/ctl/verbs.h"
#include "client/lib/options.h"

/* The options that the command line gives. */
int command_options(const struct command *command, stoker_options *options, struct error *err);

int list_folder(const struct command *command, stoker_dataset **dataset, struct error *err);

/* Has the Python package read a manifest or tar shards. `classes` becomes a JSON list of the class
 * names, which such a dataset does not hold itself, for the caller to free(). */
int list_through_python(const struct command *command, stoker_dataset **dataset, char **classes,
                        struct error *err);

/* The Python that has the stoker package. */
char *python_program(void);
