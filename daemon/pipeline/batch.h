/* One batch being made. The loop thread creates it and gets it back by its letter; in between, each
 * worker writes only its own samples' entries. */
#pragma once

#include "daemon/dataset/order.h"
#include "daemon/output/slot.h"
#include "daemon/pipeline/sample.h"

struct outcome {
    struct piece *pieces;  /* one for each of the plan's outputs */
    char *bad_cause;       /* why the sample was replaced, or NULL */
    uint32_t bad_reads;    /* that one, and the replacements that were bad too */
    uint64_t bad_index;    /* and which it was */
    struct error *failure; /* what could not be mended, or NULL */
    bool narrowed;
};

struct batch {
    struct work work;
    const struct source *source;
    const struct order *order;
    uint64_t first;             /* among the request's samples */
    struct slot_memory *memory; /* the workers allocate it unless the outputs are fixed */
    uint64_t bytes;             /* of it that are in use */
    unsigned slot;
    struct upload upload;
    int64_t handed_at; /* to the GPU's thread, or 0 */

    struct mixing *mixing;   /* if the plan mixes samples; freed with the batch */
    struct program *program; /* if the GPU finishes it; likewise */
    struct outcome *outcomes;
    int64_t *labels, *indices;
    uint8_t *valid;
    _Atomic uint32_t doomed_after; /* 0, or the end of a job in which a sample has a failure */
    struct error error;            /* when done: ERROR_NONE, or why there is no batch */

    /* The stream's. */
    struct list link;
    struct stream *stream;
    struct request *request;
    uint64_t number; /* among the request's batches */
    bool done;
};

/* The caller then sets the letter, the slot, its memory, the mixing and the program, and submits
 * the work. NULL without memory. */
struct batch *batch_new(const struct source *source, const struct order *order, uint64_t first,
                        uint32_t count, uint32_t job_size);
void batch_free(struct batch *batch);

/* The files that the batches of one request have read. */
struct file_counts {
    uint64_t good, bad;
};

/* Counts a finished batch in, and gives it an error if nearly all of those files were bad. */
void batch_count_files(struct batch *batch, struct file_counts *counts);
