/* Memory that outlives the step that asks for it, which the arena's does not. */
#pragma once

#include "daemon/system/budget.h"

struct block {
    struct budget *budget;
    void *data;
    uint64_t size;
};

#define AUTO_BLOCK __attribute__((cleanup(block_free)))

/* Fills an empty block that has its budget. */
int block_alloc(struct block *block, uint64_t size, struct error *err);
void block_free(struct block *block);

/* Frees `to`, and leaves `from` empty. */
void block_move(struct block *to, struct block *from);
