/* glibc's allocator, with failures, and a table of the blocks that are in use. */
#include <malloc.h>
#include <stdatomic.h>

#include "tests/faults/injector.h"

#define SLOTS 16384

void *libc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *libc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");
void *libc_realloc(void *data, size_t size) __asm__("__libc_realloc");
void libc_free(void *data) __asm__("__libc_free");

static struct {
    void *_Atomic data;
    void *maker;
} blocks[SLOTS];

/* Puts `to` in the place of `from`. Either is NULL, and the other is `key`. */
static void swap(const void *key, void *from, void *to, void *maker)
{
    for (size_t i = 0; key && i < SLOTS; i++) {
        size_t slot = ((uintptr_t)key / 16 * 2654435761U + i) % SLOTS;
        void *found = from;
        if (blocks[slot].data == from &&
            atomic_compare_exchange_strong(&blocks[slot].data, &found, to)) {
            if (to)
                blocks[slot].maker = maker;
            return;
        }
    }
}

void report_live_blocks(void)
{
    for (size_t i = 0; i < SLOTS; i++)
        if (blocks[i].data)
            report("live", "", &blocks[i].maker, 1);
}

#define ALLOCATE(call)                                           \
    ({                                                           \
        void *made = NULL;                                       \
        if (should_fail("allocation")) {                         \
            errno = ENOMEM;                                      \
        } else {                                                 \
            bool was_busy = busy;                                \
            busy = true;                                         \
            made = call;                                         \
            busy = was_busy;                                     \
            swap(made, NULL, made, __builtin_return_address(0)); \
        }                                                        \
        made;                                                    \
    })

EXPORT void *malloc(size_t size)
{
    return ALLOCATE(libc_memalign(1, size));
}

EXPORT void *calloc(size_t count, size_t size)
{
    return ALLOCATE(libc_calloc(count, size));
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    return ALLOCATE(libc_memalign(alignment, size));
}

EXPORT int posix_memalign(void **data, size_t alignment, size_t size)
{
    return (*data = ALLOCATE(libc_memalign(alignment, size))) ? 0 : ENOMEM;
}

EXPORT void *realloc(void *data, size_t size)
{
    return ALLOCATE((swap(data, data, NULL, NULL), libc_realloc(data, size)));
}

EXPORT void free(void *data)
{
    bool was_busy = busy;
    swap(data, data, NULL, NULL);
    busy = true;
    libc_free(data);
    busy = was_busy;
}
