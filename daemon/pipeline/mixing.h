/* Steps that mix each sample with another of its batch, such as MixUp.
 *
 * Such a step runs on every sample like any other, but only decides its blend. The sample is then
 * kept aside as levels, or as values if it has them, and whichever worker brings the later of a
 * sample and its partner writes the mixture into the batch. */
#pragma once

#include <stdatomic.h>

#include "daemon/dataset/order.h"
#include "daemon/pipeline/values.h"

/* Whom sample i of n takes from. */
enum pairing {
    PAIRING_NONE,     /* the plan does not mix */
    PAIRING_PREVIOUS, /* i - 1, and the first from the last */
    PAIRING_MIRROR,   /* n - 1 - i */
};

/* A plan's part. Immutable once it is made. */
struct mixer {
    enum pairing pairing;
    unsigned partners, weights; /* outputs */
    const struct store *store;
    struct store levels;
    struct float_stage stage;
    uint64_t bytes_each; /* the most that a sample is kept in, or 0 if its size is not known */
};

/* One sample. Its own worker writes it, and others read it once `awaited` says so. */
struct ingredient {
    uint64_t position, partner_position, batch_position;
    struct mix mix;

    struct mixing *mixing;
    int64_t partner;
    struct size size;
    bool has_values;
    void *planes, *out;
    uint64_t charged;
    _Atomic unsigned awaited; /* samples that its mixture lacks */
    _Atomic unsigned users;   /* mixtures that are still to read it */
};

/* ---- For a step ---- */

int mixer_add_step(struct outlook *outlook, enum pairing pairing, struct error *err);

static inline struct mix mix_of(enum mix_kind kind, double own_share, struct rect box)
{
    return (struct mix){kind, {(float)own_share, (float)(1 - own_share)}, box};
}

/* ---- For the plan and its samples ---- */

/* After the last step. `store` and `images` are those of the plan's one view. */
int mixer_finish(struct mixer *mixer, const struct outlook *outlook, const struct store *store,
                 unsigned images, struct error *err);

/* Takes the place of canvas_store(). */
int mixing_keep(struct ingredient *ingredient, struct canvas *canvas, void *out, struct error *err);

/* The same for a sample that is copied: gives its planes to fill, or NULL. */
void *mixing_set_aside(struct ingredient *ingredient, struct size size, bool has_values, void *out,
                       struct error *err);
uint64_t mixing_kept_bytes(const struct ingredient *ingredient);

/* Once the sample has been made for good. Writes the mixtures that waited only for it. */
void mixing_arrive(struct ingredient *ingredient, const struct dsp *dsp);

/* ---- For a batch ---- */

/* Charges the rings for all that may be kept aside, if sizes are known, so that no worker ever
 * waits for that memory. The batch begins with the order's sample `first`. */
struct mixing *mixing_new(const struct mixer *mixer, struct allowance *allowance,
                          const struct order *order, uint64_t first, uint32_t count,
                          struct error *err);

/* Whom sample i takes from. */
uint32_t mixing_partner(const struct mixing *mixing, uint32_t i);

/* This and the rest take a mixing that is NULL. */
void mixing_clear(struct mixing **mixing);
#define AUTO_MIXING __attribute__((cleanup(mixing_clear)))

/* Which sample to make k-th, so that partners are made together. */
uint32_t mixing_place(const struct mixing *mixing, uint32_t k);

/* Before sample i is made. Points its small pieces at its partner and its weights. */
struct ingredient *mixing_begin(struct mixing *mixing, uint32_t i, struct piece *pieces);
