/* Finished samples, kept for a moment in the daemon's own memory for streams that are about to want
 * the same. A sample goes from there into each slot, and never from one slot to another. Workers
 * only. */
#pragma once

#include "daemon/pipeline/source.h"

/* Whether it is worth a look. */
bool window_is_shared(const struct source *source);

struct identity window_key(const struct source *source, struct identity sample,
                           const struct draws *draws, const struct ingredient *ingredient);

/* If every piece's size is known, finds room and points `aside` into it, to be made there. */
bool window_prepare(const struct source *source, struct claim *claim, struct piece *aside);

/* Publishes a sample that was made aside, or else copies its pieces, which lie in no slot. Gives
 * the entry in the first case. */
struct kept window_keep(const struct source *source, struct claim *claim,
                        const struct pieces *pieces, bool narrowed);

/* Makes a sample of an entry. */
int window_copy(const struct source *source, struct kept kept, const struct pieces *pieces,
                bool *narrowed, struct error *err);

/* Whether a sample is made in its slot, unless it is made aside. */
static inline bool window_needs_aside(const struct plan *plan)
{
    return outputs_fixed(&plan->outputs) && !plan->mixer.pairing;
}
