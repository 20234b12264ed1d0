/* Which of a stream's batches the GPU's kernels make, and what has come of them. Loop thread only.
 */
#pragma once

#include "daemon/pipeline/batch.h"
#include "daemon/pipeline/offload/balance.h"

struct compute {
    Pb__Compute wanted;
    struct error reason;    /* why the CPU makes them all, unless ERROR_NONE */
    bool passing;           /* that reason may be gone by the next request */
    uint64_t grown_scratch; /* what its samples have proved to need, or 0 */
    struct balance balance;
    unsigned credit; /* of the share, towards the next batch */
    bool next_on_cpu;

    /* For status. */
    uint64_t batches, remade, uploaded_bytes, samples[ROUTE_COUNT];
};

/* Once the stream has its GPU, or has been refused it. */
void compute_begin(struct compute *compute, const struct source *source, uint32_t batch_size);

void compute_begin_request(struct compute *compute);

/* Whether the balance decides its share. */
bool compute_is_balanced(const struct compute *compute, const struct engine *engine);

/* In percent. */
double compute_share(const struct compute *compute, const struct engine *engine);

/* What the next batch needs if it is for the GPU, and otherwise zeros. `count` is its size, or the
 * stream's if that is more, and its slot has `slot_bytes` anyway. It stays the next one until it
 * has its memory, and is assigned. */
struct program_sizes compute_next(const struct compute *compute, const struct source *source,
                                  uint32_t count, uint64_t slot_bytes);
void compute_assign(struct compute *compute, struct batch *batch, struct program_sizes sizes);

/* Takes note of a batch that has no error. False if the CPU has to make it again, as the next. */
bool compute_accept(struct compute *compute, const struct batch *batch);

/* The reason, if the client asked for the GPU and so should be told. Otherwise NULL. */
const char *compute_warning(const struct compute *compute);
