/* stokerctl's verbs. Each is a file of its own, and has a line in words.c. */
#pragma once

#include "proto/error.h"

#define DAEMON_TIMEOUT_MS 10000

struct command {
    const char *socket;  /* or NULL */
    const char *operand; /* if the verb takes one */
    char **rest;         /* the words after a verb that reads them by itself */
    int64_t interval_ms, duration_ms;
    uint64_t size;
    bool json, clear, once, help, version;
};

/* Each returns an exit status, or -1 with the error. */
int run_bench(const struct command *command, struct error *err);
int run_cache(const struct command *command, struct error *err);
int run_check(const struct command *command, struct error *err);
int run_doctor(const struct command *command, struct error *err);
int run_index(const struct command *command, struct error *err);
int run_metrics(const struct command *command, struct error *err);
int run_preview(const struct command *command, struct error *err);
int run_status(const struct command *command, struct error *err);
int run_stop(const struct command *command, struct error *err);
int run_top(const struct command *command, struct error *err);

/* Turns a failure of libstoker into ours. Always returns -1. */
int error_from_library(struct error *err, int status);

/* One line on standard error, whatever bytes the text has. */
void complain(const char *text);

/* Waits end this often, to pass on what libstoker has to say of a long one. */
#define WARNING_INTERVAL_MS 200
void pass_on_warning(void);
