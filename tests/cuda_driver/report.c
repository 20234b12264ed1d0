/* What a test can see of this process: PID.report, a line per finding, and PID.state, live
 * counters. The state file stays locked for as long as the process lives. */
#include "tests/cuda_driver/driver.h"
#include "tests/cuda_driver/executor/executor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

_Static_assert(sizeof(struct counter) == 128, "standin.py reads this layout");

struct counter *counters, *kernel_counters;

static void own_path(char path[PATH_MAX], const char *suffix)
{
    snprintf(path, PATH_MAX, "%s/%d.%s", driver.settings.folder, getpid(), suffix);
}

static void write_line(const char *type, const char *subject, const char *function,
                       const char *format, va_list arguments)
{
    char text[512];
    vsnprintf(text, sizeof text, format, arguments);
    if (!driver.settings.folder) {
        fprintf(stderr, "CUDA stand-in: %s %s %s %s\n", type, subject, function, text);
        return;
    }
    char path[PATH_MAX];
    own_path(path, "report");
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0 || dprintf(fd, "%s %s %s %s\n", type, subject, function, text) < 0)
        die("cannot write %s: %m (%s %s %s %s)", path, type, subject, function, text);
    close(fd);
}

void report(const char *type, const char *subject, const char *function, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(type, subject, function, format, arguments);
    va_end(arguments);
}

CUresult violation(CUresult error, const char *rule, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line("violation", rule, call_name(), format, arguments);
    va_end(arguments);
    return error;
}

/* The mapping keeps the lock, so that a forked child does not. */
static void *map_state_file(const char *path, size_t size)
{
    int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0 || flock(fd, LOCK_EX) < 0 || ftruncate(fd, size) < 0)
        die("cannot create %s: %m", path);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED || madvise(memory, size, MADV_DONTFORK) < 0)
        die("cannot map %s: %m", path);
    close(fd);
    return memory;
}

static void name_counters(const char *const *functions, size_t count)
{
    const size_t size = sizeof counters->name;
    snprintf(counters[COUNT_CALLS].name, size, "*");
    snprintf(counters[COUNT_QUEUED].name, size, "queued");
    snprintf(counters[COUNT_CPU_TIME].name, size, "time");
    snprintf(counters[COUNT_SKIPPED_BARRIERS].name, size, "skipped-barriers");
    for (int gpu = 0; gpu < MAX_GPUS; gpu++)
        snprintf(counters[COUNT_CONTEXTS + gpu].name, size, "context.%d", gpu);
    for (int kind = 0; kind < KINDS; kind++)
        snprintf(counters[COUNT_OBJECTS + kind].name, size, "object.%s", kind_name(kind));
    for (size_t i = 0; i < count; i++)
        snprintf(counters[COUNT_FUNCTIONS + i].name, size, "%s", functions[i]);
    snprintf(counters[COUNT_FUNCTIONS + count].name, size, "program.%s",
             program_invocation_short_name);
    kernel_counters = &counters[COUNT_FUNCTIONS + count + 1];
    for (size_t i = 0; kernel_codes[i].name; i++)
        snprintf(kernel_counters[i].name, size, "kernel.%s", kernel_codes[i].name);
}

void report_start(const char *const *functions, size_t count)
{
    size_t size = (COUNT_FUNCTIONS + count + 1) * sizeof *counters;
    for (size_t i = 0; kernel_codes[i].name; i++)
        size += sizeof *counters;
    if (!driver.settings.folder) {
        counters = must_allocate(size);
        name_counters(functions, count);
        return;
    }
    char draft[PATH_MAX], path[PATH_MAX];
    own_path(draft, "draft");
    own_path(path, "state");
    counters = map_state_file(draft, size);
    name_counters(functions, count);
    if (rename(draft, path) < 0)
        die("cannot create %s: %m", path);
}
