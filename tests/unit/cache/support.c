#include "tests/unit/cache/support.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>

char scratch[PATH_MAX];
_Atomic int64_t fake_seconds;

void scratch_make(void)
{
    snprintf(scratch, sizeof(scratch), "%s/stoker-index-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(scratch))
        abort();
    fake_seconds = 1800000000;
}

void scratch_empty(void)
{
    DIR *directory = opendir(scratch);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_name[0] != '.')
            unlinkat(dirfd(directory), entry->d_name, 0);
    closedir(directory);
}

void scratch_remove(void)
{
    scratch_empty();
    rmdir(scratch);
}

const char *store_file(const char *kind)
{
    static char path[PATH_MAX + 64];
    snprintf(path, sizeof(path), "%s/seek-index-1.7.%s", scratch, kind);
    return path;
}

uint64_t store_bytes(void)
{
    struct stat table = {0}, log = {0};
    stat(store_file("table"), &table);
    stat(store_file("log"), &log);
    return table.st_size + log.st_size;
}

static int64_t read_fake_clock(void)
{
    return fake_seconds;
}

void open_store(struct index_store *store, uint64_t limit)
{
    index_store_init(store, (struct index_settings){scratch, limit, 7, read_fake_clock});
}

static struct identity identity_for(uint64_t number)
{
    return identity_of(&(struct stat){.st_ino = number}, 0, 0);
}

static _Thread_local uint8_t content[MAX_RECORD], expected[MAX_RECORD];

static void fill(uint8_t *out, uint64_t number, uint32_t size)
{
    uint64_t head = number | (uint64_t)size << 32;
    memset(out, (int)(number + size), size);
    memcpy(out, &head, MIN(size, sizeof(head)));
}

bool keep(struct index_store *store, uint64_t number, uint32_t size)
{
    return keep_of_many(store, number, size, 0);
}

bool keep_of_many(struct index_store *store, uint64_t number, uint32_t size, uint64_t to_come)
{

    fill(content, number, size);
    return index_store_keep(store, identity_for(number), content, size, to_come);
}

int recall(struct index_store *store, uint64_t number)
{
    struct index_find find;
    if (!index_store_find(store, identity_for(number), &find) || find.size > MAX_RECORD ||
        !index_store_read(store, identity_for(number), &find, content))
        return -1;
    fill(expected, number, find.size);
    if (memcmp(content, expected, find.size) != 0) {
        fprintf(stderr, "record %llu came back changed\n", (unsigned long long)number);
        abort();
    }
    return (int)find.size;
}
