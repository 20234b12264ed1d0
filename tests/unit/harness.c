#include "tests/unit/harness.h"

#include <math.h>
#include <sanitizer/asan_interface.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "kernels/cpu.h"

#define EXIT_SKIPPED 77 /* as Meson reads it */
#define GUARD_SIZE 128
#define GUARD_BYTE 0xa5

struct level {
    const char *name;
    unsigned cpu;
    unsigned needs; /* of this machine */
};

static const struct level levels[] = {
#ifdef HARNESS_SIMDE
    {"avx512-simde", CPU_AVX2 | CPU_AVX512, CPU_AVX2},
#elif defined(HAVE_NEON)
    {"c", 0, 0},
    {"neon", CPU_NEON, CPU_NEON},
#else
    {"c", 0, 0},
    {"avx2", CPU_AVX2, CPU_AVX2},
    {"avx512", CPU_AVX2 | CPU_AVX512, CPU_AVX512},
#endif
};

enum {
    LEVELS = sizeof levels / sizeof *levels
};

static struct harness_entry *entries, **entries_end = &entries;
static uint64_t seed = 1, random_state;

void harness_add(struct harness_entry *entry)
{
    *entries_end = entry;
    entries_end = &entry->next;
}

/* SplitMix64. */
static uint64_t random_bits(void)
{
    uint64_t bits = random_state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

uint32_t harness_random(void)
{
    return random_bits() >> 32;
}

int harness_between(int low, int high)
{
    return (int)(low + (int64_t)(random_bits() % ((int64_t)high - low + 1)));
}

void harness_fill(void *data, size_t size)
{
    uint8_t *next = data;
    for (; size >= 8; size -= 8, next += 8)
        memcpy(next, &(uint64_t){random_bits()}, 8);
    memcpy(next, &(uint64_t){random_bits()}, size);
}

/* Stands at the start of its allocation. */
struct buffer {
    struct buffer *next;
    uint8_t *data;
    size_t size;
};

static struct buffer *buffers;

void *harness_buffer(size_t size, size_t alignment)
{
    size_t offset = 64 + GUARD_SIZE + harness_random() % (64 / alignment) * alignment;
    void *memory;
    if (posix_memalign(&memory, 64, offset + size + GUARD_SIZE) != 0)
        abort();
    uint8_t *data = (uint8_t *)memory + offset;
    *(struct buffer *)memory = (struct buffer){buffers, data, size};
    buffers = memory;
    harness_fill(data, size);
    memset(data - GUARD_SIZE, GUARD_BYTE, GUARD_SIZE);
    memset(data + size, GUARD_BYTE, GUARD_SIZE);
    ASAN_POISON_MEMORY_REGION(data - GUARD_SIZE, GUARD_SIZE);
    ASAN_POISON_MEMORY_REGION(data + size, GUARD_SIZE);
    return data;
}

static void check_guard(const struct buffer *buffer, const uint8_t *guard)
{
    ASAN_UNPOISON_MEMORY_REGION(guard, GUARD_SIZE);
    for (int i = 0; i < GUARD_SIZE; i++)
        if (guard[i] != GUARD_BYTE)
            ck_abort_msg("byte %td of a buffer of %zu was written", guard + i - buffer->data,
                         buffer->size);
}

void harness_release(void)
{
    while (buffers) {
        struct buffer *buffer = buffers;
        check_guard(buffer, buffer->data - GUARD_SIZE);
        check_guard(buffer, buffer->data + buffer->size);
        buffers = buffer->next;
        free(buffer);
    }
}

void harness_differ(const char *file, int line, const void *expected, const void *actual,
                    const char *format, ...)
{
    char label[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(label, sizeof label, format, arguments);
    va_end(arguments);
    const uint8_t *want = expected, *got = actual;
    size_t at = 0;
    while (want[at] == got[at])
        at++;
    ck_abort_msg("%s:%d: %s: byte %zu is %d, not %d", file, line, label, at, got[at], want[at]);
}

static void run_entry(const struct harness_entry *entry, const struct level *level)
{
    random_state = seed;
    entry->run(level->cpu);
    harness_release();
}

static bool can_run(const struct level *level)
{
    return (cpu_detect() & level->needs) == level->needs;
}

static bool is_chosen(const struct harness_entry *entry, bool bench, const char *prefix)
{
    char name[128];
    snprintf(name, sizeof name, "%s.%s", entry->family, entry->name);
    return entry->bench == bench && strncmp(name, prefix, strlen(prefix)) == 0;
}

/* A Check test takes only an index: this one's counts entries and levels together. */
START_TEST(body)
{
    const struct harness_entry *entry = entries;
    for (int i = 0; i < _i / LEVELS; i++)
        entry = entry->next;
    run_entry(entry, &levels[_i % LEVELS]);
}
END_TEST

static void add_case(Suite *suite, const struct harness_entry *entry, int index)
{
    static char names[1 << 16], *name = names; /* Check keeps the pointers */
    size_t room = names + sizeof names - name;
    size_t length =
        snprintf(name, room, "%s.%s.%s", entry->family, entry->name, levels[index % LEVELS].name);
    if (length >= room)
        abort();
    TCase *tcase = tcase_create(name);
    name += length + 1;
    tcase_set_timeout(tcase, 300);
    tcase_add_loop_test(tcase, body, index, index + 1);
    suite_add_tcase(suite, tcase);
}

static int run_tests(const char *prefix)
{
    Suite *suite = suite_create("kernels");
    int index = 0;
    for (const struct harness_entry *entry = entries; entry; entry = entry->next)
        for (int level = 0; level < LEVELS; level++, index++)
            if (is_chosen(entry, false, prefix) && can_run(&levels[level]))
                add_case(suite, entry, index);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int ran = srunner_ntests_run(runner), failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : ran ? EXIT_SUCCESS : EXIT_SKIPPED;
}

/* A round is timed as a whole, and grows until it dwarfs the cost of reading the clock. */
#define ROUND_SECONDS 5e-4
#define BENCH_SECONDS 0.2

static struct {
    const struct level *level;
    char label[128];
    long items, runs, left;
    double began, round_began, best;
} bench;

static double thread_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

void bench_start(int items, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(bench.label, sizeof bench.label, format, arguments);
    va_end(arguments);
    bench.items = items;
    bench.runs = bench.left = 1;
    bench.best = INFINITY;
    bench.began = bench.round_began = thread_seconds();
}

bool bench_again(void)
{
    if (bench.left-- > 0)
        return true;
    double now = thread_seconds(), took = now - bench.round_began;
    bench.best = fmin(bench.best, took / bench.runs / bench.items);
    if (now - bench.began > BENCH_SECONDS) {
        printf("%-60s %-7s %12.3f us\n", bench.label, bench.level->name, bench.best * 1e6);
        return false;
    }
    if (took < ROUND_SECONDS)
        bench.runs *= 2;
    bench.left = bench.runs - 1;
    bench.round_began = thread_seconds();
    return true;
}

static int run_benches(const char *prefix)
{
    for (const struct harness_entry *entry = entries; entry; entry = entry->next) {
        for (bench.level = levels; bench.level < levels + LEVELS; bench.level++) {
            bool native = (bench.level->cpu & ~cpu_detect()) == 0;
            if (native && is_chosen(entry, true, prefix))
                run_entry(entry, bench.level);
        }
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    const char *prefix = "";
    bool timing = false;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--bench") == 0) {
            timing = true;
        } else if (strcmp(argv[i], "--seed") == 0 && i + 1 < argc) {
            seed = strtoull(argv[++i], NULL, 0);
        } else if (argv[i][0] != '-') {
            prefix = argv[i];
        } else {
            fprintf(stderr, "usage: %s [--bench] [--seed N] [FAMILY[.NAME]]\n", argv[0]);
            return 2;
        }
    }
#ifdef HARNESS_SIMDE
    if (timing) {
        fprintf(stderr, "%s: the time of emulated instructions means nothing\n", argv[0]);
        return 2;
    }
#endif
    for (int level = 0; level < LEVELS; level++)
        if (!can_run(&levels[level]))
            printf("skipping %s: this machine or build cannot run it\n", levels[level].name);
    fflush(stdout);
    return timing ? run_benches(prefix) : run_tests(prefix);
}
