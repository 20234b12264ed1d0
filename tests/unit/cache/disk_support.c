#include "tests/unit/cache/disk_support.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>

#include "daemon/cache/disk_files.h"

struct disk_shelf *open_shelf(struct disk_cache *cache, unsigned number)
{
    struct shelf_label label = {.key = {number, 0}, .kind = SHELF_PIXELS};
    snprintf(label.root, sizeof(label.root), "/data/%u", number);
    return disk_shelf_open(cache, &label);
}

const char *shelf_path(const char *directory, unsigned number, const char *file)
{
    static const struct disk_home home = {.content_version = TEST_VERSION};
    static char path[PATH_MAX];
    struct shelf_name name = shelf_name_of(&home, (struct identity){number, 0});
    snprintf(path, sizeof(path), "%s/%s%s%s", directory, name.text, *file ? "/" : "", file);
    return path;
}

static struct identity key_for(uint64_t number)
{
    return identity_of_bytes(&number, sizeof(number));
}

static uint8_t *content_for(uint64_t number, uint64_t size)
{
    uint8_t *content = malloc(size + 1);
    if (!content)
        abort();
    uint64_t head = number | size << 32;
    memset(content, (int)(number + size), size);
    memcpy(content, &head, MIN(size, sizeof(head)));
    return content;
}

void put_entry(struct disk_shelf *shelf, uint64_t number, uint64_t size)
{
    AUTO_FREE uint8_t *content = content_for(number, size);
    disk_shelf_keep(shelf, key_for(number), content, size);
}

int64_t get_entry(struct disk_shelf *shelf, uint64_t number)
{
    struct disk_find find;
    if (!disk_shelf_find(shelf, key_for(number), &find))
        return -1;
    AUTO_FREE uint8_t *content = content_for(number + 1, find.size);
    if (!disk_shelf_read(shelf, key_for(number), &find, content))
        return -1;
    AUTO_FREE uint8_t *expected = content_for(number, find.size);
    if (memcmp(content, expected, find.size) != 0) {
        fprintf(stderr, "entry %llu came back changed\n", (unsigned long long)number);
        abort();
    }
    return (int64_t)find.size;
}

unsigned run_epoch(struct disk_shelf *shelf, uint64_t first, unsigned count, uint64_t size)
{
    unsigned found = 0;
    for (uint64_t number = first; number < first + count; number++) {
        if (get_entry(shelf, number) >= 0)
            found++;
        else if (disk_shelf_has_room(shelf, size))
            put_entry(shelf, number, size);
    }
    return found;
}

static uint64_t counted;

static int count_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)path, (void)place;
    counted += kind == FTW_F ? status->st_size : 0;
    return 0;
}

uint64_t tree_bytes(const char *directory)
{
    counted = 0;
    nftw(directory, count_one, 4, FTW_PHYS);
    return counted;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void tree_remove(const char *directory)
{
    nftw(directory, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}
