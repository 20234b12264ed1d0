/* A check under way, and what it has found. */
#pragma once

#include "client/lib/dataset.h"
#include "client/lib/options.h"
#include "proto/memfd.h"

struct bad_file {
    uint64_t index;
    char *cause;
};

struct stoker_check {
    stoker_dataset *dataset;
    struct stoker_options options;
    struct link link;
    uint64_t done, furthest; /* with this daemon, and with any */
    struct bad_file *bad;    /* room for MAX_CHECK_FILES, or for every sample if that is less */
    size_t bad_count;
    bool sizes_only;
    struct mapping sizes; /* once it is over, if they were asked for */
    char *report;         /* once it is over */
};

/* The JSON of stoker_check_report(), or NULL without memory. Reorders check->bad. */
char *check_describe(stoker_check *check, const Pb__CheckSummary *summary);
