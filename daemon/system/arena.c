#include "daemon/system/arena.h"

#include <assert.h>

#include "daemon/system/huge_pages.h"
#include "kernels/image.h"

/* ASan cannot see the edges of allocations inside the standing block unless it is told. */
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(data, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(data, size) ((void)0)
#endif

#define ALIGNMENT 64
#define LEAST_SPARE MIB
#define MOST_SPARE (32 * MIB)

struct arena_block {
    struct arena_block *older;
    uint64_t size;
    _Alignas(ALIGNMENT) uint8_t data[];
};

int arena_init(struct arena *arena, struct budget *budget, size_t standing_size, struct error *err)
{
    *arena = (struct arena){.budget = budget,
                            .standing = aligned_alloc(ALIGNMENT, MAX(standing_size, ALIGNMENT)),
                            .standing_size = standing_size};
    if (!arena->standing)
        return error_no_memory(err);
    ASAN_POISON_MEMORY_REGION(arena->standing, standing_size);
    return 0;
}

void arena_clear(struct arena *arena)
{
    arena->floor = 0;
    arena_rewind(arena, (struct arena_mark){0});
    arena_trim(arena);
    free(TAKE(arena->standing));
}

int arena_charge(struct arena *arena, uint64_t size, struct error *err)
{
    uint64_t total = arena->top.charged + size;
    if (total > arena->reserved) {
        if (!budget_try(arena->budget, BUDGET_WORK, total - arena->reserved)) {
            arena->wanted = total;
            return error_set(err, ERROR_MEMORY, "the daemon's budget has no room for %.1f MiB",
                             in_mib(total));
        }
        arena->reserved = total;
    }
    arena->top.charged = total;
    return 0;
}

void arena_trim(struct arena *arena)
{
    assert(!arena->spare_in_use);
    uint64_t size = arena->spare ? arena->spare->size : 0;
    free(TAKE(arena->spare));
    budget_return(arena->budget, BUDGET_WORK, size);
}

static struct arena_block *take_block(struct arena *arena, uint64_t size)
{
    if (size >= LEAST_SPARE && arena->spare && !arena->spare_in_use && size <= arena->spare->size) {
        arena->spare_in_use = true;
        ASAN_UNPOISON_MEMORY_REGION(arena->spare->data, size);
        return arena->spare;
    }
    struct arena_block *block = aligned_alloc(ALIGNMENT, sizeof(*block) + size);
    if (block) {
        prefer_huge_pages(block, size);
        block->size = size;
    }
    return block;
}

static void release_block(struct arena *arena, struct arena_block *block)
{
    uint64_t least = arena->spare ? arena->spare->size : LEAST_SPARE;
    if (block == arena->spare) {
        arena->spare_in_use = false;
    } else if (!arena->spare_in_use && block->size > least && block->size <= MOST_SPARE &&
               budget_try_spare(arena->budget, block->size)) {
        arena_trim(arena);
        arena->spare = block;
    } else {
        free(block);
        return;
    }
    ASAN_POISON_MEMORY_REGION(block->data, block->size);
}

static void *alloc_block(struct arena *arena, uint64_t size, struct error *err)
{
    if (arena_charge(arena, size, err) < 0)
        return NULL;
    struct arena_block *block = take_block(arena, size);
    if (!block) {
        error_format(err, ERROR_MEMORY, 0, "out of memory for %.1f MiB", in_mib(size));
        return NULL;
    }
    block->older = arena->top.blocks;
    arena->top.blocks = block;
    return block->data;
}

void *arena_alloc(struct arena *arena, uint64_t size, struct error *err)
{
    uint64_t padded = round_up(size + ROW_SLACK + 1, ALIGNMENT);
    if (padded > arena->standing_size - arena->top.standing)
        return alloc_block(arena, padded, err);
    uint8_t *data = arena->standing + arena->top.standing;
    arena->top.standing += padded;
    ASAN_UNPOISON_MEMORY_REGION(data, size + ROW_SLACK);
    return data;
}

void arena_rewind(struct arena *arena, struct arena_mark mark)
{
    while (arena->top.blocks != mark.blocks) {
        struct arena_block *block = arena->top.blocks;
        arena->top.blocks = block->older;
        release_block(arena, block);
    }
    ASAN_POISON_MEMORY_REGION(arena->standing + mark.standing, arena->top.standing - mark.standing);
    arena->top = mark;
    uint64_t keep = MAX(mark.charged, arena->floor);
    budget_return(arena->budget, BUDGET_WORK, arena->reserved - keep);
    arena->reserved = keep;
}

int arena_reserve(struct arena *arena, uint64_t size, struct error *err)
{
    assert(arena->top.charged == 0);
    budget_return(arena->budget, BUDGET_WORK, arena->reserved);
    arena->reserved = arena->floor = 0;
    if (size > 0)
        arena_trim(arena);
    if (size > 0 && budget_wait(arena->budget, size, err) < 0)
        return -1;
    arena->reserved = arena->floor = size;
    return 0;
}
