#include "daemon/targets/block.h"

int block_alloc(struct block *block, uint64_t size, struct error *err)
{
    size = MAX(size, 1);
    if (!budget_try(block->budget, BUDGET_WORK, size))
        return error_set(err, ERROR_MEMORY,
                         "%.1f MiB more for its targets do not fit in the daemon's budget of %.1f "
                         "MiB; start stokerd with a larger --memory",
                         in_mib(size), in_mib(block->budget->limit));
    block->size = size;
    if ((block->data = malloc(size)))
        return 0;
    block_free(block);
    return error_no_memory(err);
}

void block_free(struct block *block)
{
    free(TAKE(block->data));
    if (block->size)
        budget_return(block->budget, BUDGET_WORK, block->size);
    block->size = 0;
}

void block_move(struct block *to, struct block *from)
{
    block_free(to);
    *to = *from;
    *from = (struct block){.budget = from->budget};
}
