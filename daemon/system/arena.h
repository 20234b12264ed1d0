/* One worker's scratch memory, freed in the reverse order of its allocation. A standing block
 * serves ordinary photos without a lock or a system call; anything beyond it is charged to the
 * budget. */
#pragma once

#include "daemon/system/budget.h"

#define ARENA_STANDING (4 * MIB)

struct arena_mark {
    size_t standing;
    uint64_t charged;
    struct arena_block *blocks;
};

struct arena {
    struct budget *budget;
    uint8_t *standing;
    size_t standing_size;
    struct arena_mark top;
    uint64_t reserved; /* held of the budget; never less than top.charged */
    uint64_t floor;    /* what arena_reserve() took, kept until the next call */
    uint64_t wanted;   /* the total that the budget last refused */
    /* The largest block lately, which is not freed, so that its pages need no new faults. It has a
     * charge of its own, on top of that for each use. */
    struct arena_block *spare;
    bool spare_in_use;
};

int arena_init(struct arena *arena, struct budget *budget, size_t standing_size, struct error *err);
void arena_clear(struct arena *arena);

/* Aligned to 64 bytes, with ROW_SLACK more to spare. Never waits: when the budget refuses, it
 * sets `wanted`, and the caller should give everything back and use arena_reserve(). */
void *arena_alloc(struct arena *arena, uint64_t size, struct error *err);

/* The same for memory that a library is about to allocate by itself. */
int arena_charge(struct arena *arena, uint64_t size, struct error *err);

static inline uint64_t arena_take_wanted(struct arena *arena)
{
    uint64_t wanted = arena->wanted;
    arena->wanted = 0;
    return wanted;
}

/* Frees all that came after `mark`, which is an earlier value of `top`. */
void arena_rewind(struct arena *arena, struct arena_mark mark);

/* Frees the spare block, if there is one. The arena must be empty. Its worker does this before it
 * sleeps, and between jobs when memory is scarce. */
void arena_trim(struct arena *arena);

/* Waits until `size` bytes are held, in place of any held before. The arena must be empty. */
int arena_reserve(struct arena *arena, uint64_t size, struct error *err);
