/* stokerctl doctor: tries what a trainer will need, and says what to do about each finding. */
#pragma once

#include "proto/error.h"

enum verdict {
    FINE,
    NOTE,    /* Stoker works, but less well than it could */
    PROBLEM, /* something will fail; the exit status is 1 */
};

/* Prints one finding. `advice` is NULL when there is nothing to do. */
void finding(enum verdict verdict, const char *subject, const char *advice, const char *format, ...)
    PRINTF_LIKE(4);

/* Runs `probe` in a child process, since a sick driver can hang or crash whoever calls it, and CUDA
 * does not survive a fork. `result` is copied back. Fails if the child does not end well in time.
 */
struct probe {
    pid_t pid;
    void *shared;
    size_t size;
};

int probe_start(struct probe *probe, void (*run)(void *result), const void *result, size_t size,
                struct error *err);
int probe_finish(struct probe *probe, void *result, struct error *err);

void examine_daemon(const char *socket);
void examine_gpus(void);
