/* How fast cache="auto" may fill the memory cache. Keeping a sample can cost several times as much
 * as making it: the whole image is decoded, into memory that the system has yet to hand out. So a
 * stream spends on that only what it has earned: a quarter of its ordinary work, what its hits
 * save, and time in which its workers had nothing to do. Any thread. Zeroed, it is ready for use.
 */
#pragma once

#include <stdatomic.h>

#include "proto/base.h"

struct thrift {
    _Atomic uint64_t kept_bytes;
    _Atomic int64_t credit_ns;
    _Atomic int64_t ordinary_ns; /* what a sample has lately cost that was neither found nor kept */
};

bool thrift_allows(const struct thrift *thrift);

/* Whether it needs to know the CPU time of a sample that has been `found`, or has not. */
bool thrift_is_timing(const struct thrift *thrift, bool found);

void thrift_note_ordinary(struct thrift *thrift, int64_t ns);
void thrift_note_cached(struct thrift *thrift, int64_t ns); /* found, or kept */
void thrift_note_idle(struct thrift *thrift, int64_t ns);   /* summed over the workers */
