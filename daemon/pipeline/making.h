/* From a sample's bytes, or from what has been kept of it, to its pieces. For sample.c. */
#pragma once

#include "daemon/pipeline/sample.h"

static inline bool sample_failed(const struct sample *sample)
{
    return sample->error.code != ERROR_NONE;
}

static inline bool sample_only_indexed(const struct sample *sample)
{
    return !sample->pieces && !sample->census;
}

/* Once its file is open. Safe in a signal handler. */
static inline struct identity sample_identity(const struct sample *sample)
{
    const struct sample_source *where = &sample->where;
    return where->memory ? identity_of_memory(where->memory, where->length)
                         : identity_of(&sample->file.status, where->offset, where->length);
}

/* Whether what was read of its file is good. */
int sample_check_read(const struct sample *sample, struct error *err);

enum making {
    MAKING_DONE,  /* or failed */
    MAKING_AGAIN, /* its note proved stale, or too little of it was read */
    MAKING_LATER, /* another worker is making what it needs; never if `patient` */
};

/* The sample has not failed so far. */
enum making sample_make(const struct source *source, struct worker *worker, struct sample *sample,
                        bool patient);
