/* The command line: one table of verbs and one of flags drive both parsing and help. The shells'
 * completion reads the help, so its layout is an interface. */
#pragma once

#include "client/ctl/verbs.h"

struct verb {
    const char *name;
    const char *operand; /* or NULL */
    int (*run)(const struct command *command, struct error *err);
    const char *summary, *details;
};

/* `*verb` is left NULL if only --help or --version was asked for. */
int words_parse(char **words, const struct verb **verb, struct command *command, struct error *err);

/* Of one verb, or with NULL of the program. */
void words_print_help(const struct verb *verb);
