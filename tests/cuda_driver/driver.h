/* What the parts of the stand-in CUDA driver share: its settings, the frame around every call, and
 * the table of live objects. One lock guards all of it. ENTER takes that lock for the rest of the
 * call, and only waiting for queued work lets go of it in between. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Defining a function that cuda.h declares is what exports it. */
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

enum {
    MAX_GPUS = 8,
    NO_GPU = -1
};

/* A "gpu" is always the machine's number for it. Only a CUdevice follows CUDA_VISIBLE_DEVICES. */
struct settings {
    const char *folder; /* NULL: this process has the machine to itself */
    int gpus, version, capability;
    uint64_t capacity, granularity, delay_us, seed;
    unsigned exclusive, prohibited, no_vmm, no_export; /* a bit per GPU */
};

struct driver {
    pthread_mutex_t lock;
    pthread_cond_t progress; /* some queued work has finished */
    struct settings settings;
    bool started, initialised, forked, exiting;
    CUresult sticky;
};

extern struct driver driver;

static inline bool has_gpu(unsigned set, int gpu)
{
    return set >> gpu & 1;
}

#define TRY(expression)                  \
    do {                                 \
        CUresult result_ = (expression); \
        if (result_ != CUDA_SUCCESS)     \
            return result_;              \
    } while (0)

#define REQUIRE(condition)                                                                  \
    do {                                                                                    \
        if (!(condition))                                                                   \
            return violation(CUDA_ERROR_INVALID_VALUE, "argument", "needs %s", #condition); \
    } while (0)

/* settings.c */

void settings_read(struct settings *settings);
/* For a mistake in the test's own set-up, or a host that is out of resources. */
_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
void *must_allocate(size_t size);
uint64_t scramble(uint64_t value);

/* call.c */

enum call_flags {
    ANY_TIME = 0,
    INITIALISED = 1 << 0,           /* after cuInit, and not in a forked child */
    HEALTHY = 1 << 1 | INITIALISED, /* and fails after a sticky error */
    IN_CONTEXT = 1 << 2 | HEALTHY,  /* and needs a live current context */
    UNSAFE_IN_CAPTURE = 1 << 3,     /* see cuThreadExchangeStreamCaptureMode */
    RELEASES = 1 << 4,              /* returns released() */
    DESCRIBES_ERROR = 1 << 5,       /* not one of the calls "overall" */
};

struct call {
    bool finished; /* refused, failed on request or skipped */
    CUresult result;
    int64_t began; /* thread_time() */
};

struct call call_enter(const char *const *name, unsigned flags);
void call_leave(struct call *call);

/* Opens every exported function. The section gathers their names, for counters and faults. */
#define ENTER(flags)                                                                           \
    static const char *const name_ __attribute__((section("standin_calls"), used)) = __func__; \
    struct call call_ __attribute__((cleanup(call_leave))) = call_enter(&name_, flags);        \
    if (call_.finished)                                                                        \
    return call_.result

/* The result of a release that has been carried out: success, or the injected error. */
CUresult released(void);
/* The exported function that this thread is in. */
const char *call_name(void);
/* Unlike a pthread_t, never used again by a later thread. */
uint64_t thread_number(void);
/* Runs a program's host function without the lock, and refuses the calls that it makes. */
void call_host_function(CUhostFn function, void *data);
/* The CPU time that this thread has used, in nanoseconds, but for a program's host functions. */
int64_t thread_time(void);

struct counter;
bool counter_is_due(const struct counter *counter);

/* errors.c */

bool error_by_name(const char *name, CUresult *error);
const char *error_name(CUresult error);
bool error_is_sticky(CUresult error);

/* device.c */

CUresult device_to_gpu(CUdevice device, int *gpu);
bool gpu_to_device(int gpu, CUdevice *device);

/* context.c */

CUresult context_check_current(void);
/* Only in an IN_CONTEXT call. */
int current_gpu(void);
CUresult context_to_gpu(CUcontext context, int *gpu);
void contexts_report_leaks(void);

/* object.c */

/* A context owns the kinds up to LAST_OWNED_KIND, and takes them along when it is destroyed. */
enum kind {
    STREAM,
    DEFAULT_STREAM,
    EVENT,
    ALLOCATION,
    PINNED,
    REGISTRATION,
    MODULE,
    LAST_OWNED_KIND = MODULE,
    GRAPH,
    HANDLE,
    MAPPING,
    RESERVATION,
    KINDS,
};

/* The first member of everything that a program can hold. */
struct object {
    struct object *next;
    enum kind kind;
    uint64_t id; /* the program's handle. Never reused, so a stale one is always caught */
    int gpu;
    uintptr_t address; /* 0 unless it is a range of addresses */
    size_t size;
    const char *creator;
    bool reported;
    void (*dispose)(struct object *object); /* optional; frees all but the object itself */
};

/* Returns `size` zeroed bytes that begin with a struct object. */
void *object_new(enum kind kind, int gpu, size_t size);
void object_free(struct object *object);
/* The first object of a kind (`previous` is NULL), or the next. */
void *object_next(const void *previous, enum kind kind);
void *object_by_id(enum kind kind, uint64_t id);
/* Any object of this kind that overlaps the range. */
void *object_at(enum kind kind, uintptr_t address, size_t size);
bool object_holds(const struct object *object, uintptr_t address, size_t size);
CUresult bad_handle(CUresult error, enum kind kind, uint64_t id);
void objects_end_context(int gpu);
void objects_report_leaks(void);
const char *kind_name(enum kind kind);

static inline void *to_pointer(uintptr_t value)
{
    return (void *)value; /* NOLINT(performance-no-int-to-ptr) */
}

static inline bool ranges_overlap(uintptr_t a, size_t a_size, uintptr_t b, size_t b_size)
{
    return a_size && b_size && (a <= b ? b - a < a_size : a - b < b_size);
}

/* report.c */

/* Records a broken rule, and returns `error`. */
CUresult violation(CUresult error, const char *rule, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void report(const char *type, const char *subject, const char *function, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* One entry of the file that other processes watch. They may write `fault`, its first byte last. */
struct counter {
    char name[48];
    _Atomic int64_t value;
    char fault[72];
};

enum counter_index {
    COUNT_CALLS,
    COUNT_QUEUED,
    COUNT_CPU_TIME,
    COUNT_SKIPPED_BARRIERS, /* its fault names the barrier */
    COUNT_CONTEXTS,
    COUNT_OBJECTS = COUNT_CONTEXTS + MAX_GPUS,
    COUNT_FUNCTIONS = COUNT_OBJECTS + KINDS,
};

extern struct counter *counters;
extern struct counter *kernel_counters; /* launches, for each of kernel_codes */

void report_start(const char *const *functions, size_t count);
