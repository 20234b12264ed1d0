/* The frame around every call: counting, the checks that many calls share, and injected faults.
 * Also what happens to the driver at the first call, at fork and at exit. */
#include "tests/cuda_driver/executor/executor.h"
#include "tests/cuda_driver/memory.h"
#include "tests/cuda_driver/stream.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct driver driver = {.lock = PTHREAD_MUTEX_INITIALIZER, .progress = PTHREAD_COND_INITIALIZER};

extern const char *const first_function[] __asm__("__start_standin_calls");
extern const char *const last_function[] __asm__("__stop_standin_calls");

static _Thread_local struct {
    const char *function;
    CUresult after_release;
    uint64_t number;
    int64_t host_function_time;
    bool in_host_function;
} thread;

struct fault {
    int64_t call;
    bool onwards, sticky;
    CUresult error; /* success: do nothing */
};

static size_t function_count(void)
{
    return ((uintptr_t)last_function - (uintptr_t)first_function) / sizeof *first_function;
}

/* N[+][:ERROR[:sticky]] */
static struct fault parse_fault(const struct counter *counter)
{
    char text[sizeof counter->fault], *rest = text, *end;
    snprintf(text, sizeof text, "%.*s", (int)sizeof text - 1, counter->fault);
    struct fault fault = {.call = strtoll(strsep(&rest, ":"), &end, 10)};
    const char *error = rest ? strsep(&rest, ":") : "UNKNOWN";
    fault.onwards = *end == '+';
    if (fault.call < 1 || end[fault.onwards] || !error_by_name(error, &fault.error) ||
        (rest && strcmp(rest, "sticky") != 0))
        die("%s:%s is not FUNCTION:N[+][:ERROR[:sticky]]", counter->name, counter->fault);
    fault.sticky = rest || error_is_sticky(fault.error);
    return fault;
}

static void set_fault(struct counter *counter, const char *fault)
{
    if (counter->fault[0])
        die("%s has two faults", counter->name);
    snprintf(counter->fault, sizeof counter->fault, "%s", fault);
    parse_fault(counter);
}

static struct counter *function_counter(const char *function)
{
    for (size_t i = 0; i < COUNT_FUNCTIONS + function_count(); i++)
        if ((i == COUNT_CALLS || i >= COUNT_FUNCTIONS) && strcmp(counters[i].name, function) == 0)
            return &counters[i];
    die("no function is called %s (give the exported name, with any _v2)", function);
}

static struct counter *kernel_counter(const char *kernel)
{
    for (size_t i = 0; kernel_codes[i].name; i++)
        if (strcmp(kernel_codes[i].name, kernel) == 0)
            return &kernel_counters[i];
    die("no kernel is called %s (give the name without stoker_)", kernel);
}

static void read_faults(const char *variable, struct counter *(*find)(const char *name),
                        const char *fallback)
{
    const char *text = getenv(variable);
    if (!text || !*text)
        return;
    char *copy = strdup(text);
    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        struct counter *counter = find(strsep(&item, ":"));
        set_fault(counter, item ? item : fallback);
    }
    free(copy);
}

static void read_skipped_barrier(void)
{
    const char *text = getenv("STANDIN_SKIP_BARRIER");
    if (!text || !*text)
        return;
    if (!is_barrier_name(text) || strlen(text) >= sizeof counters->fault)
        die("STANDIN_SKIP_BARRIER=%s is not FILE:LINE, without a folder", text);
    snprintf(counters[COUNT_SKIPPED_BARRIERS].fault, sizeof counters->fault, "%s", text);
}

static void start(void)
{
    driver.started = true;
    settings_read(&driver.settings);
    report_start(first_function, function_count());
    const char *only = getenv("STANDIN_ONLY");
    if (only && *only && strcmp(only, program_invocation_short_name) != 0)
        return;
    read_faults("STANDIN_FAIL", function_counter, "1");
    read_faults("STANDIN_SKIP", function_counter, "1+:SUCCESS");
    read_faults("STANDIN_CORRUPT", kernel_counter, "1+");
    read_skipped_barrier();
}

static bool fault_is_due(const struct counter *counter, struct fault *fault)
{
    if (!__atomic_load_n(&counter->fault[0], __ATOMIC_ACQUIRE))
        return false;
    *fault = parse_fault(counter);
    return fault->onwards ? counter->value >= fault->call : counter->value == fault->call;
}

bool counter_is_due(const struct counter *counter)
{
    struct fault fault;
    return fault_is_due(counter, &fault);
}

static bool has(unsigned flags, unsigned wanted)
{
    return (flags & wanted) == wanted;
}

static CUresult check_caller(unsigned flags)
{
    if (thread.in_host_function)
        return violation(CUDA_ERROR_NOT_PERMITTED, "host-function", "called from a host function");
    if (has(flags, INITIALISED)) {
        if (driver.forked)
            return violation(CUDA_ERROR_NOT_INITIALIZED, "fork", "forked after cuInit");
        if (driver.exiting)
            return CUDA_ERROR_DEINITIALIZED;
        if (!driver.initialised)
            return violation(CUDA_ERROR_NOT_INITIALIZED, "init", "cuInit has not succeeded");
    }
    if (has(flags, HEALTHY))
        TRY(driver.sticky);
    if (has(flags, IN_CONTEXT))
        TRY(context_check_current());
    return has(flags, UNSAFE_IN_CAPTURE) ? capture_check_unsafe_call() : CUDA_SUCCESS;
}

static struct call inject(const struct fault *fault, const struct counter *counter, unsigned flags)
{
    report("injected", error_name(fault->error), thread.function, "call %lld of %s",
           (long long)counter->value, counter->name);
    if (fault->sticky && !driver.sticky)
        driver.sticky = fault->error;
    /* A caller can do nothing about a failed release, so it must not be blamed for a leak. */
    thread.after_release = fault->error;
    return (struct call){.finished = !fault->error || !has(flags, RELEASES),
                         .result = fault->error};
}

static struct call admit(const char *const *name, unsigned flags)
{
    if (!driver.started)
        start();
    thread.function = *name;
    thread.after_release = CUDA_SUCCESS;

    struct counter *own = &counters[COUNT_FUNCTIONS + (name - first_function)];
    struct counter *all = has(flags, DESCRIBES_ERROR) ? NULL : &counters[COUNT_CALLS];
    own->value++;
    if (all)
        all->value++;

    CUresult refusal = check_caller(flags);
    if (refusal)
        return (struct call){.finished = true, .result = refusal};
    struct fault fault;
    if (fault_is_due(own, &fault))
        return inject(&fault, own, flags);
    if (all && fault_is_due(all, &fault))
        return inject(&fault, all, flags);
    return (struct call){.finished = false};
}

struct call call_enter(const char *const *name, unsigned flags)
{
    int64_t began = thread_time();
    pthread_mutex_lock(&driver.lock);
    struct call call = admit(name, flags);
    call.began = began;
    return call;
}

void call_leave(struct call *call)
{
    counters[COUNT_CPU_TIME].value += thread_time() - call->began;
    pthread_mutex_unlock(&driver.lock);
}

CUresult released(void)
{
    return thread.after_release;
}

const char *call_name(void)
{
    return thread.function;
}

uint64_t thread_number(void)
{
    static uint64_t threads;
    if (!thread.number)
        thread.number = ++threads;
    return thread.number;
}

int64_t thread_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec - thread.host_function_time;
}

void call_host_function(CUhostFn function, void *data)
{
    thread.in_host_function = true;
    pthread_mutex_unlock(&driver.lock);
    int64_t began = thread_time();
    function(data);
    thread.host_function_time += thread_time() - began;
    pthread_mutex_lock(&driver.lock);
    thread.in_host_function = false;
}

static void before_fork(void)
{
    pthread_mutex_lock(&driver.lock);
}

static void in_parent(void)
{
    pthread_mutex_unlock(&driver.lock);
}

static void in_child(void)
{
    if (driver.initialised && !driver.forked) {
        handles_close_in_child();
        driver.forked = true;
    }
    if (!driver.settings.folder)
        free(counters);
    counters = NULL;
    driver.started = false; /* its first call gives it files of its own */
    pthread_mutex_unlock(&driver.lock);
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

__attribute__((destructor)) static void at_exit(void)
{
    pthread_mutex_lock(&driver.lock);
    driver.exiting = true;
    if (driver.initialised && !driver.forked && !driver.sticky) {
        objects_report_leaks();
        exports_report_leaks();
        contexts_report_leaks();
    }
    pthread_mutex_unlock(&driver.lock);
}
