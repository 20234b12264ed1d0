/* What holds a trainer back, and what to do about it. A pure function of recent figures. */
#pragma once

#include "daemon/pipeline/meter.h"

enum limit {
    LIMIT_UNKNOWN,
    LIMIT_IDLE,
    LIMIT_TRAINER,
    LIMIT_CPUS,
    LIMIT_DISK,
    LIMIT_GPU,
};

struct evidence {
    struct reading recent;
    int64_t since_taken; /* nanoseconds since the trainer last took a batch */
    bool in_pass;
    bool stuck;   /* a read has not returned */
    bool starved; /* the budget has no room for a batch */

    unsigned threads, cpus; /* the daemon's, and how many it could use */
    double others_working;  /* the threads that other streams have kept at work, on average */

    Pb__Cache cache;
    bool decodes_fast;
    bool kernels_barred; /* the GPU could help, but compute="cpu" */
    bool kernels_forced; /* they make every batch, since compute="gpu" */
};

struct verdict {
    enum limit limit;
    char advice[256]; /* never holds a path */
};

struct verdict verdict_on(const struct evidence *evidence);

const char *limit_name(enum limit limit);
