/* malloc() maps a large block afresh each time, and its page faults then cost more than most steps
 * that fill it. */
#pragma once

#include <sys/mman.h>

#include "proto/base.h"

#define HUGE_PAGE (2 * MIB)

/* A hint, for machines that allow it. It covers whole huge pages only, so it takes no more memory.
 */
static inline void prefer_huge_pages(void *data, uint64_t size)
{
    uint64_t skipped = -(uintptr_t)data % HUGE_PAGE;
    if (size >= 2 * HUGE_PAGE)
        madvise((char *)data + skipped, (size - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}
