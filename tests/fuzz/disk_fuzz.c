/* Fuzzes the disk cache's reader. The input is a script that uses two shelves, damages their files
 * under them, and restarts. No entry may come back changed, and the cache must recover. */
#include <fcntl.h>
#include <stdio.h>

#include "daemon/cache/disk_format.h"
#include "tests/fuzz/script.h"
#include "tests/unit/cache/disk_support.h"

#define LIMIT DISK_LEAST_LIMIT
#define MAX_STEPS 32
#define SHELVES 2

static char directory[256];
static struct disk_cache *cache;
static struct disk_shelf *shelves[SHELVES];

static void stop(void)
{
    for (int i = 0; i < SHELVES; i++)
        disk_shelf_close(TAKE(shelves[i]));
    disk_cache_free(TAKE(cache));
}

static void restart(uint64_t limit)
{
    stop();
    cache = disk_cache_new(directory, limit, TEST_VERSION);
}

static void use(unsigned number, struct input *script)
{
    uint32_t first = take(script, 1), count = take(script, 1) % 32 + 1;
    if (!shelves[number])
        shelves[number] = open_shelf(cache, number);
    run_epoch(shelves[number], first, count, 2 * take(script, 2) / count);
}

/* A record whose checksum is right, and whose place and size are not. */
static void misdirect(const char *path, struct input *script)
{
    struct disk_record record;
    off_t offset = take(script, 1) % 32 * (off_t)sizeof(record);
    uint64_t place = take(script, 2), size = take(script, 2);
    place <<= take(script, 1) % 49;
    AUTO_CLOSE int fd = open(path, O_RDWR);
    if (pread(fd, &record, sizeof(record), offset) != sizeof(record))
        return;
    record = (struct disk_record){record.key, place, size == 1 ? UINT32_MAX : size, 0};
    record.checksum = disk_record_checksum(&record);
    require(pwrite(fd, &record, sizeof(record), offset) >= 0, "cannot damage the file");
}

static void check_label(void *context, const struct shelf_report *report)
{
    (void)context;
    const struct shelf_label *label = report->label;
    require(label->kind == SHELF_KINDS
                ? !*label->root
                : label->kind == SHELF_PIXELS && strncmp(label->root, "/data/", 6) == 0,
            "a label came back changed");
}

static void step(struct input *script)
{
    static const char *const names[] = {"keys", "data", "label", "keys"};
    uint32_t code = take(script, 1), number = code >> 5 & 1;
    const char *path = shelf_path(directory, number, names[code >> 3 & 3]);
    struct error err;
    uint64_t freed;
    switch (code % 8) {
    case 0:
        use(number, script);
        break;
    case 1:
        misdirect(path, script);
        break;
    case 2:
        overwrite(path, script);
        break;
    case 3:
        transplant(path, script);
        break;
    case 4:
        require(truncate(path, take_offset(script)) == 0 || errno == ENOENT, "cannot cut the file");
        break;
    case 5:
        unlink(path);
        break;
    case 6:
        require(disk_cache_clear(cache, &freed, &err) == 0, err.message);
        break;
    default:
        require(disk_cache_list(cache, check_label, NULL, &err) == 0, err.message);
        restart(LIMIT << (code >> 7));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *parent = access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp"; /* no journal */
    snprintf(directory, sizeof(directory), "%s/stoker-disk-XXXXXX", getenv("TMPDIR") ?: parent);
    require(mkdtemp(directory), "cannot make a directory");
    struct input script = {data, data + size};
    restart(LIMIT);
    for (int i = 0; i < MAX_STEPS && script.next < script.end; i++)
        step(&script);

    restart(16 * LIMIT);
    for (unsigned i = 0; i < SHELVES; i++) {
        shelves[i] = open_shelf(cache, i);
        run_epoch(shelves[i], 0, 40, 100);
        require(run_epoch(shelves[i], 0, 40, 100) == 40, "the cache did not recover");
    }
    stop();
    tree_remove(directory);
    return 0;
}
