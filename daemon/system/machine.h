/* What this process may use of the machine, by its cgroups (v1 or v2) and their ancestors. */
#pragma once

#include <stdint.h>

struct machine {
    unsigned cpu_quota; /* in CPUs, rounded up; UINT_MAX if there is none */
    uint64_t memory;    /* the tightest limit, or all that is installed */
    uint64_t available; /* how much more of it could be had now, counting page cache as free */
};

/* `top` is "", or a folder that stands for / in tests. */
struct machine machine_measure(const char *top);
