#include "tests/faults/injector.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define MAX_OBJECTS 128
#define MAX_DEPTH 48
#define TRIED_SLOTS 65536

struct object {
    const char *name;
    uintptr_t base, start, end;
};

__thread bool busy;

static struct object objects[MAX_OBJECTS];
static int object_count, report_fd;
static const char *within;
static uint64_t one_in;
static _Atomic uint64_t *tried;
static _Atomic bool armed;
static int (*real_main)(int, char **, char **);

static int note_object(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct object object = {*info->dlpi_name ? info->dlpi_name : program_invocation_name,
                            info->dlpi_addr, 0, 0};
    for (const ElfW(Phdr) *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum; at++) {
        if (at->p_type == PT_LOAD && at->p_flags & PF_X) {
            object.start = object.base + at->p_vaddr;
            object.end = object.start + at->p_memsz;
        }
    }
    objects[object_count++] = object;
    return object_count == MAX_OBJECTS;
}

static struct object object_of(const void *address)
{
    for (int i = 0; i < object_count; i++)
        if ((uintptr_t)address >= objects[i].start && (uintptr_t)address < objects[i].end)
            return objects[i];
    return (struct object){"unknown", (uintptr_t)address, 0, 0};
}

static bool lies_in(const void *address, const char *name)
{
    return strstr(basename(object_of(address).name), name);
}

void report(const char *word, const char *text, void *const *stack, int depth)
{
    char line[16 * KIB];
    int used = snprintf(line, sizeof(line), "%s %s", word, text);
    for (int i = 0; i < depth && used < (int)sizeof(line) - PATH_MAX - 32; i++) {
        struct object object = object_of(stack[i]);
        used +=
            sprintf(line + used, " %s+%#tx", object.name, (uintptr_t)stack[i] - object.base - 1);
    }
    line[used++] = '\n';
    if (write(report_fd, line, used) != used)
        abort();
}

static bool is_new(uint64_t point)
{
    for (uint64_t slot = point;; slot++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&tried[slot % TRIED_SLOTS], &found, point))
            return true;
        if (found == point)
            return false;
    }
}

/* libuv aborts by design if it cannot grow its table of descriptors, add one to its epoll set, or
 * use its own eventfd and pipes. */
static bool is_spared(void *const *stack, int depth)
{
    int i = 0;
    while (i < depth - 1 && (lies_in(stack[i], "libinjector") || lies_in(stack[i], "libc.so")))
        i++;
    return lies_in(stack[i], "libuv");
}

static bool choose(const char *kind)
{
    void *stack[MAX_DEPTH];
    int depth = backtrace(stack, MAX_DEPTH);
    bool ours = false;
    uint64_t point = 0;
    for (const char *at = kind; *at; at++)
        point = 31 * point + *at;
    for (int i = 0; i < depth; i++) {
        ours |= lies_in(stack[i], within);
        point = (point ^ ((uintptr_t)stack[i] - object_of(stack[i]).base)) * 0x9e3779b97f4a7c15;
        point ^= point >> 29;
    }
    if (!ours || point % one_in != 0)
        return false;
    static atomic_flag choosing;
    while (atomic_flag_test_and_set(&choosing))
        sched_yield();
    bool chosen = armed && is_new(point), spared = chosen && is_spared(stack, depth);
    if (chosen) {
        report(spared ? "spared" : "failed", kind, stack, depth);
        armed = spared;
    }
    atomic_flag_clear(&choosing);
    return chosen && !spared;
}

bool should_fail(const char *kind)
{
    if (!armed || busy)
        return false;
    int saved = errno;
    busy = true;
    bool chosen = choose(kind);
    busy = false;
    errno = saved;
    return chosen;
}

static void on_crash(int number)
{
    (void)number;
    void *stack[MAX_DEPTH];
    busy = true;
    report("crashed", "", stack, backtrace(stack, MAX_DEPTH));
}

static int open_in_folder(const char *name, int flags)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", getenv("FAULTS_FOLDER"), name);
    return open(path, flags | O_CREAT | O_CLOEXEC, 0600);
}

static void report_what_is_open(FILE *maps)
{
    char path[32], text[PATH_MAX];
    for (int fd = STDERR_FILENO + 1; fd < 256; fd++) {
        snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
        ssize_t length = readlink(path, text, sizeof(text) - 1);
        text[MAX(length, 0)] = 0;
        text[strcspn(text, "[")] = 0; /* a pipe's or a socket's number */
        if (length > 0 && fd != report_fd && fd != fileno(maps))
            report("open", text, NULL, 0);
    }
    while (fgets(text, sizeof(text), maps)) {
        text[strcspn(text, "\n")] = 0;
        if (strstr(text, "/memfd:"))
            report("open", strchr(text, '/'), NULL, 0);
    }
}

static int run_main(int argc, char **argv, char **environment)
{
    void *first[1];
    backtrace(first, 1); /* which loads the unwinder */
    dl_iterate_phdr(note_object, NULL);
    within = getenv("FAULTS_WITHIN");
    one_in = strtoull(getenv("FAULTS_ONE_IN") ?: "1", NULL, 10);
    report_fd = open_in_folder("report", O_WRONLY | O_TRUNC | O_APPEND);
    int fd = open_in_folder("tried", O_RDWR);
    size_t size = TRIED_SLOTS * sizeof(*tried);
    if (ftruncate(fd, (off_t)size) < 0 ||
        (tried = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED)
        abort();
    close(fd);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_RESETHAND}, NULL);
    FILE *maps = fopen("/proc/self/maps", "re"); /* which Landlock may close later */
    trap_system_calls();
    armed = one_in > 0;
    int status = real_main(argc, argv, environment);
    armed = false;
    report_live_blocks();
    report_what_is_open(maps);
    return status;
}

typedef int starter(int (*main)(int, char **, char **), int argc, char **argv, void *init,
                    void *fini, void *loader_fini, void *stack_end);
EXPORT starter start_main __asm__("__libc_start_main");

int start_main(int (*main)(int, char **, char **), int argc, char **argv, void *init, void *fini,
               void *loader_fini, void *stack_end)
{
    real_main = main;
    starter *start = (starter *)dlsym(RTLD_NEXT, "__libc_start_main");
    return start(run_main, argc, argv, init, fini, loader_fini, stack_end);
}
