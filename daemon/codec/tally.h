/* One worker's counts of what it has decoded, and how. Only that worker writes them, so counting
 * takes no lock and shares no cache line; status adds the workers up. */
#pragma once

#include <stdatomic.h>

#include "kernels/jpeg/jpeg.h"

enum decode_path {
    PATH_INDEXED,     /* with an index from an earlier visit */
    PATH_FIRST_VISIT, /* with one built on the spot */
    PATH_LIBJPEG,
    PATH_OTHER_FORMAT,
    PATH_COUNT,
};

struct tally {
    _Atomic uint64_t paths[PATH_COUNT];
    _Atomic uint64_t declined[JPEG_STATUS_COUNT];
    _Atomic uint64_t stale, not_kept; /* indexes */
    _Atomic uint64_t bytes_read;
};

static inline void tally_add(_Atomic uint64_t *counter, uint64_t amount)
{
    uint64_t sum = atomic_load_explicit(counter, memory_order_relaxed) + amount;
    atomic_store_explicit(counter, sum, memory_order_relaxed);
}

static inline void tally_decode(struct tally *tally, enum decode_path path,
                                enum jpeg_status declined)
{
    tally_add(&tally->paths[path], 1);
    tally_add(&tally->declined[declined], 1);
}
