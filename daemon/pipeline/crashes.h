/* Keeps a file that crashes the daemon from doing so for ever. A signal handler notes the files of
 * the job that crashed, and the next daemon tries each of these suspects alone. One that crashes
 * again is set aside as a bad sample, until it changes or the daemon is upgraded. */
#pragma once

#include "daemon/pipeline/sample.h"

/* Reads the notes, whose path begins with `notes`. Once, before any worker starts and before
 * guard_install(), whose handler has to be asked first. */
void crashes_init(const char *notes);

/* ---- For workers ---- */

struct ordeal {
    struct suspect *suspect; /* if the sample is one */
    bool gated;
};

/* Crashes from here to crashes_end() are put down to `sample`, one of the `count` of a job whose
 * files are open. Fails, with the sample's error, if it has been set aside. */
int crashes_begin(struct ordeal *ordeal, const struct source *source, struct sample *sample,
                  const struct sample *job, size_t count);

/* `tried`: the sample got as far as it ever will. */
void crashes_end(const struct ordeal *ordeal, bool tried);
