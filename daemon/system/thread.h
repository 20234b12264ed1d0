/* Threads that have their names, for `htop`, by the time that they are known to have started. */
#pragma once

#include <pthread.h>

#include "proto/error.h"

/* The name has at most 15 bytes. */
static inline int thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                               void *argument, struct error *err)
{
    errno = pthread_create(thread, NULL, run, argument);
    if (errno)
        return error_from_errno(err, "cannot start the thread \"%s\"", name);
    pthread_setname_np(*thread, name);
    return 0;
}
