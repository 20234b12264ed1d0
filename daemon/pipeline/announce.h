/* Describes a finished batch to its client. Loop thread only. */
#pragma once

#include "daemon/output/outbox.h"
#include "daemon/pipeline/batch.h"

/* `ready` has its request, slot, ticket and slots. Sends the memory's descriptor if it is new. */
int announce_batch(struct outbox *outbox, const struct batch *batch, const Pb__Ready *ready,
                   const char *cpu_reason, struct error *err);

void announce_failure(struct outbox *outbox, const struct batch *batch, uint64_t request);
