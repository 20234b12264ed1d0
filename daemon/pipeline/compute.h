/* Which of a stream's batches the GPU's kernels make, and what has come of them. Loop thread only.
 */
#pragma once

#include "daemon/pipeline/balance.h"
#include "daemon/pipeline/batch.h"

struct compute {
    Pb__Compute wanted;
    struct error reason; /* why the CPU makes them all, unless ERROR_NONE */
    struct balance balance;
    unsigned credit; /* of the share, towards the next batch */
    bool next_on_cpu;

    /* For status. */
    uint64_t batches, remade, uploaded_bytes, samples[ROUTE_COUNT];
};

/* Once the stream has its GPU, or has been refused it. */
void compute_begin(struct compute *compute, const struct source *source, uint32_t batch_size);

/* In percent. */
double compute_share(const struct compute *compute, const struct engine *engine);

/* What the next batch needs if it is for the GPU, and otherwise zeros. `count` is its size, or the
 * stream's if that is more. It stays the next one until it has its memory, and is assigned. */
struct program_sizes compute_next(const struct compute *compute, const struct source *source,
                                  uint32_t count);
void compute_assign(struct compute *compute, struct batch *batch, struct program_sizes sizes);

/* Takes note of a batch that has no error. False if the CPU has to make it again, as the next. */
bool compute_accept(struct compute *compute, const struct batch *batch);

/* The reason, if the client asked for the GPU and so should be told. Otherwise NULL. */
const char *compute_warning(const struct compute *compute);
