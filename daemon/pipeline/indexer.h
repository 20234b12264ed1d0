/* Builds a dataset's seek index ahead of time, with the same claim on the workers as a stream, and
 * tells its client how far it has come. Loop thread only. */
#pragma once

#include "daemon/output/outbox.h"
#include "daemon/pipeline/engine.h"

struct indexer;

/* NULL with the error. Later failures go to the outbox. */
struct indexer *indexer_start(struct engine *engine, struct outbox *outbox,
                              const Pb__BuildIndex *request, int listing_fd, struct error *err);

/* Cancels what is left. The outbox is never used again. */
void indexer_close(struct indexer *indexer);
