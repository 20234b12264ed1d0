/* What the index store's tests and its fuzzer share: a directory, a clock that they set, and
 * records whose content follows from a number. */
#pragma once

#include "daemon/cache/index_store.h"

#define MAX_RECORD 20000

extern char scratch[PATH_MAX];
extern _Atomic int64_t fake_seconds;

/* Makes `scratch`, and resets the clock. */
void scratch_make(void);
void scratch_empty(void);
void scratch_remove(void);

/* The path of the store's "table" or "log", valid until the next call. */
const char *store_file(const char *kind);
uint64_t store_bytes(void);

void open_store(struct index_store *store, uint64_t limit);

bool keep(struct index_store *store, uint64_t number, uint32_t size);
bool keep_of_many(struct index_store *store, uint64_t number, uint32_t size, uint64_t to_come);

/* The record's size, or -1 if there is none. Aborts if it is not what keep() was given. */
int recall(struct index_store *store, uint64_t number);
