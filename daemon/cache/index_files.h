/* Opens, locks and maps the index store's two files, for the length of one upkeep. */
#pragma once

#include "daemon/cache/index_store.h"

struct index_file {
    int fd;
    struct stat status; /* when the lock had been taken */
};

struct index_files {
    struct index_file table, log;
    int write_errno; /* why they are open for reading only, or 0 */
};

/* Makes what is missing, and maps them unless they already are. Close them either way. */
int index_files_open(struct index_files *files, struct index_store *store, struct error *err);
void index_files_close(struct index_files *files);
