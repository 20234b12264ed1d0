/* The sweep that builds a dataset's seek index ahead of time. */
#pragma once

#include "daemon/pipeline/sweeps/sweep.h"

struct sweep *indexer_start(struct engine *engine, const struct caller *caller,
                            struct outbox *outbox, const Pb__BuildIndex *request, int listing_fd,
                            struct error *err);
