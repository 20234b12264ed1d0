/* A stream's private slots, and who has each. Loop thread only.
 *
 *   FREE -> FILLING -> LENT -> FREE
 *
 * A lent slot is only offered until the client takes its ticket, and can be withdrawn until then.
 * Once claimed, it comes back only by Release. */
#pragma once

#include "daemon/output/slot.h"
#include "proto/wire.h"

enum slot_state {
    SLOT_FREE,
    SLOT_FILLING, /* its memory is with the batch */
    SLOT_LENT,
};

struct slot {
    enum slot_state state;
    struct slot_memory *memory;
    uint64_t bytes; /* of that memory, wherever it is */
    uint64_t ticket;
};

struct ring {
    struct mailbox *mailbox;
    struct mapping tickets;
    uint64_t last_ticket;
    int node; /* where its memory should lie, or NO_NODE */
    struct slot slots[MAX_SLOTS];
};

struct ring_census {
    unsigned with_memory, filling, offered, held;
    uint64_t bytes;
};

/* Returns the descriptor of the tickets. */
int ring_init(struct ring *ring, struct mailbox *mailbox, int node, struct error *err);

/* No slot may be filling. Batches that the client holds stay readable. */
void ring_clear(struct ring *ring);

struct ring_census ring_count(const struct ring *ring);

/* A free slot among the first `limit`, one with memory if possible, or -1. */
int ring_find_free(const struct ring *ring, unsigned limit);

/* Gives a free slot at least `bytes` of memory. */
int ring_provide(struct ring *ring, unsigned slot, struct allowance *allowance, uint64_t bytes,
                 struct error *err);

/* The memory, which may be NULL, goes to the caller until ring_end_filling(). */
struct slot_memory *ring_begin_filling(struct ring *ring, unsigned slot);
void ring_end_filling(struct ring *ring, unsigned slot, struct slot_memory *memory);

/* Lends a slot that has just been filled, and returns its ticket. */
uint64_t ring_offer(struct ring *ring, unsigned slot);

/* Takes back the offers that the client has not claimed, and returns how many. */
unsigned ring_withdraw(struct ring *ring);

int ring_release(struct ring *ring, uint32_t slot, bool retire, struct error *err);

/* Gives the memory of free slots back to the system. */
void ring_trim(struct ring *ring);

/* The same for at most `count` of them. */
void ring_shed(struct ring *ring, unsigned count);
