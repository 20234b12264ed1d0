/* The sweep that decodes a whole dataset, names its bad files and sums up the others. */
#pragma once

#include "daemon/pipeline/sweeps/sweep.h"

struct sweep *checker_start(struct engine *engine, const struct caller *caller,
                            struct outbox *outbox, const Pb__CheckDataset *request, int listing_fd,
                            struct error *err);
