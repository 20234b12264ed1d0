/* The tensors that a stream's batches have beside labels, indices and valid, and each sample's
 * piece of them. The list is made while the plan is, and is immutable afterwards. */
#pragma once

#include "daemon/system/allowance.h"
#include "proto/wire.h"

#define MAX_OUTPUTS 128

enum output_form {
    OUTPUT_STACKED, /* in the slot: one tensor, with the samples as a new first dimension */
    OUTPUT_RAGGED,  /* in the slot: a tensor per sample */
    OUTPUT_SMALL,   /* in the Ready: one tensor, the pieces joined along their first dimension */
};

struct shape {
    int rank;
    int64_t sides[3];
};

/* Every sample claims its piece of every output. */
struct output {
    const char *name;
    Pb__Dtype dtype;
    enum output_form form;
    struct shape shape; /* of every piece, or of rank 0 if it depends on the sample */
    int height_side;    /* which side is the height, with the width after it, for messages */
};

struct outputs {
    struct output of[MAX_OUTPUTS];
    unsigned count;
    bool bucketed; /* the samples of a batch are of one size only because the order sees to it */
};

/* Returns its number. */
int outputs_add(struct outputs *outputs, struct output output, struct error *err);

/* Whether every piece's place in the slot is known in advance, so that it is written there. */
bool outputs_fixed(const struct outputs *outputs);

/* What `count` samples take of a slot. 0 unless the outputs are fixed. */
uint64_t outputs_bytes(const struct outputs *outputs, uint32_t count);

struct piece {
    void *data;
    struct shape shape;
    uint64_t offset; /* in the slot */
    uint64_t owned;  /* the bytes that were allocated and charged to the rings, if any */
};

uint64_t piece_bytes(const struct output *output, const struct shape *shape);

/* One sample's pieces, one for each output. Only its worker writes them. */
struct pieces {
    const struct outputs *outputs;
    struct allowance *allowance;
    struct piece *of;
    struct ingredient *ingredient; /* if the plan mixes samples */
    struct script *script;         /* if the GPU finishes the batch, and so writes the images */
};

/* Points the pieces of the i-th of `count` samples into a slot. The outputs are fixed. */
void pieces_aim(const struct pieces *pieces, uint8_t *slot, uint32_t i, uint32_t count);

/* The memory to write a piece into. A sample that is tried again claims it again. */
void *pieces_claim(const struct pieces *pieces, unsigned output, struct shape shape,
                   struct error *err);

/* Frees a piece that has memory of its own, and keeps its shape. */
void piece_free(struct piece *piece, struct allowance *allowance);
