/* Checks every kernel of every instruction set against plain C, and with --bench times them.
 *
 * A family of kernels is one file in tests/unit/kernels/, and nothing else names it:
 *
 *     KERNEL_TEST(invert, rows)
 *     {
 *         struct invert_dsp plain, fast;
 *         invert_dsp_init(&plain, 0);
 *         invert_dsp_init(&fast, cpu);
 *         uint8_t *in = harness_buffer(100 + ROW_SLACK, 1);
 *         ...
 *         ASSERT_SAME_BYTES(expected, actual, 100, "width %d", 100);
 *     }
 *
 *     KERNEL_BENCH(invert, rows)
 *     {
 *         ...
 *         BENCH("invert 224") fast.invert(in, out, 224);
 *     }
 *
 * Each body runs once per instruction set, plain C included, with its flags in `cpu`. */
#pragma once

#include <check.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define KERNEL_TEST(family, name) HARNESS_ENTRY(family, name, test, false)
#define KERNEL_BENCH(family, name) HARNESS_ENTRY(family, name, bench, true)

/* Seeded afresh for each run of a body, so that every instruction set sees the same inputs. */
uint32_t harness_random(void);
int harness_between(int low, int high); /* both included */
void harness_fill(void *data, size_t size);

/* Random bytes between guards, at an address that is a multiple of `alignment` (a power of two up
 * to 64) and, at random, of nothing greater. Under ASan, reading a guard fails too. */
void *harness_buffer(size_t size, size_t alignment);

/* Checks the guards of every buffer and frees them all. The end of a body does the same. */
void harness_release(void);

/* The rest of the arguments are a printf format that names the case. */
#define ASSERT_SAME_BYTES(expected, actual, size, ...)                         \
    do {                                                                       \
        if (memcmp(expected, actual, size) != 0)                               \
            harness_differ(__FILE__, __LINE__, expected, actual, __VA_ARGS__); \
    } while (0)

/* Repeats the statement after it, and prints the least thread CPU time that a run took. The
 * arguments are a printf format for its label. */
#define BENCH(...) BENCH_EACH (1, __VA_ARGS__)

/* The same for a statement that handles `items` things: prints the time for one. */
#define BENCH_EACH(items, ...) for (bench_start(items, __VA_ARGS__); bench_again();)

/* What the macros above are made of. */

struct harness_entry {
    const char *family, *name;
    void (*run)(unsigned cpu);
    bool bench;
    struct harness_entry *next;
};

#define HARNESS_ENTRY(family, name, kind, is_bench)                                              \
    static void kind##_##family##_##name(unsigned cpu);                                          \
    __attribute__((constructor)) static void add_##kind##_##family##_##name(void)                \
    {                                                                                            \
        static struct harness_entry entry = {#family, #name, kind##_##family##_##name, is_bench, \
                                             NULL};                                              \
        harness_add(&entry);                                                                     \
    }                                                                                            \
    static void kind##_##family##_##name(__attribute__((unused)) unsigned cpu)

void harness_add(struct harness_entry *entry);
__attribute__((format(printf, 5, 6))) void harness_differ(const char *file, int line,
                                                          const void *expected, const void *actual,
                                                          const char *format, ...);
__attribute__((format(printf, 2, 3))) void bench_start(int items, const char *format, ...);
bool bench_again(void);
