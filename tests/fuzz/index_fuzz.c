/* Fuzzes the index store's reader. The input is a script that uses a store, damages its files under
 * it, and restarts it. No record may come back changed, and the store must recover afterwards. */
#include "tests/fuzz/script.h"
#include "tests/unit/cache/support.h"

#define LIMIT INDEX_LEAST_LIMIT
#define MAX_STEPS 48

static void use(struct index_store *store, struct input *script)
{
    uint32_t first = take(script, 1) * 16, count = take(script, 1) + 1;
    uint32_t size = take(script, 2) % MAX_RECORD / count;
    for (uint32_t number = first; number < first + count; number++)
        if (recall(store, number) != (int)size)
            keep(store, number, size);
}

static void step(struct index_store *store, struct input *script)
{
    uint32_t code = take(script, 1);
    const char *path = store_file(code & 8 ? "log" : "table");
    switch (code % 8) {
    case 0:
    case 1:
        use(store, script);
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
        fake_seconds += (int16_t)take(script, 2) * 60;
        break;
    default:
        index_store_clear(store);
        open_store(store, LIMIT << (code >> 7));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!*scratch) {
        if (access("/dev/shm", W_OK) == 0)
            setenv("TMPDIR", "/dev/shm", 0); /* far quicker than a file system with a journal */
        scratch_make();
        atexit(scratch_remove);
    }
    static struct index_store store;
    struct input script = {data, data + size};
    fake_seconds = 1800000000;
    open_store(&store, LIMIT);
    for (int i = 0; i < MAX_STEPS && script.next < script.end; i++)
        step(&store, &script);

    index_store_clear(&store);
    open_store(&store, 16 * LIMIT);
    require(keep(&store, 5000, 100) && recall(&store, 5000) == 100, "the store did not recover");
    index_store_clear(&store);
    scratch_empty();
    return 0;
}
