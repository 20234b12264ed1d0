#include "daemon/pipeline/crashes.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "daemon/pipeline/making.h"
#include "daemon/system/log.h"

#define MAX_RECORDS 4096 /* the latest so many count */
#define GATE_SECONDS 1   /* since whoever is inside may be stuck on a dead mount */
#define HANDLER_STACK (128 * KIB)

enum standing {
    SUSPECTED = 1,
    CLEARED, /* but this daemon still takes a crash on it for the second */
    SET_ASIDE,
};

/* The notes are a run of these, and the last for a sample holds. */
struct record {
    struct identity identity;
    uint64_t release; /* a hash */
    uint64_t standing;
};

struct suspect {
    struct identity identity;
    _Atomic enum standing standing;
    _Atomic bool logged;
};

static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};

/* Fixed by crashes_init(). */
static char path[PATH_MAX];
static uint64_t release;
static struct sigaction earlier[NSIG];
static pthread_key_t stack_key;
static struct suspect suspects[MAX_RECORDS]; /* sorted */
static size_t suspect_count;

static _Atomic size_t untried;
static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static _Thread_local volatile struct scene {
    const struct sample *job; /* NULL while no sample is being made */
    size_t count;
    const struct suspect *suspect;
} scene;

/* ---- The notes. Writing them is safe in a signal handler. ---- */

/* The socket's directory may be open to all. */
static int open_notes(int flags, struct stat *status)
{
    AUTO_CLOSE int fd = open(path, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    if (fd < 0 || fstat(fd, status) < 0 || !S_ISREG(status->st_mode) || status->st_uid != geteuid())
        return -1;
    return take_fd(&fd);
}

static bool note(struct identity identity, enum standing standing)
{
    struct stat status;
    struct record record = {identity, release, standing};
    AUTO_CLOSE int fd = open_notes(O_WRONLY | O_APPEND | O_CREAT, &status);
    return fd >= 0 && write(fd, &record, sizeof(record)) == sizeof(record);
}

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct identity));
}

/* Comes to them from the latest back. */
static void take_record(const struct record *record)
{
    if (record->release != release || record->standing < SUSPECTED || record->standing > SET_ASIDE)
        return;
    for (size_t i = 0; i < suspect_count; i++)
        if (identity_equal(suspects[i].identity, record->identity))
            return;
    suspects[suspect_count].identity = record->identity;
    suspects[suspect_count++].standing = (enum standing)record->standing;
}

static void read_notes(void)
{
    struct stat status;
    struct record record;
    AUTO_CLOSE int fd = open_notes(O_RDWR, &status);
    if (fd < 0)
        return;
    const off_t size = sizeof(record), count = status.st_size / size;
    if (ftruncate(fd, count * size) < 0) /* a full disk may have left a part of one */
        log_line("cannot mend %s: %s", path, strerror(errno));
    for (off_t i = count - 1; i >= MAX(count - MAX_RECORDS, 0); i--)
        if (pread(fd, &record, sizeof(record), i * size) == size)
            take_record(&record);

    size_t kept = 0;
    for (size_t i = 0; i < suspect_count; i++) {
        untried += suspects[i].standing == SUSPECTED;
        if (suspects[i].standing != CLEARED)
            suspects[kept++] = suspects[i];
    }
    suspect_count = kept;
    qsort(suspects, suspect_count, sizeof(*suspects), compare);
    if (suspect_count == 0)
        unlink(path);
}

/* ---- The handler ---- */

static struct suspect *find_suspect(struct identity identity)
{
    return bsearch(&identity, suspects, suspect_count, sizeof(*suspects), compare);
}

/* An earlier file of the job may have done the damage. */
static void note_job(const struct sample *job, size_t count)
{
    for (const struct sample *sample = job; sample < job + count; sample++) {
        if (!sample->where.memory && sample->file.fd < 0)
            continue;
        struct identity identity = sample_identity(sample);
        const struct suspect *known = find_suspect(identity);
        if (!known || known->standing != SET_ASIDE)
            note(identity, SUSPECTED);
    }
}

static void on_fatal_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    bool fault = info->si_code > 0;
    sigaction(number, &earlier[number], NULL);
    if (scene.job && (fault || info->si_pid == getpid())) {
        if (scene.suspect)
            note(scene.suspect->identity, SET_ASIDE);
        else
            note_job(scene.job, scene.count);
    }
    if (!fault || number == SIGTRAP)
        raise(number); /* other faults come again by themselves */
}

static void free_stack(void *stack)
{
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    munmap(stack, HANDLER_STACK);
}

/* For a decoder that overflows the thread's own. A sanitizer may have provided one already. */
static void provide_stack(void)
{
    static _Thread_local bool provided;
    stack_t stack;
    if (provided)
        return;
    provided = true;
    if (sigaltstack(NULL, &stack) < 0 || !(stack.ss_flags & SS_DISABLE))
        return;
    void *memory =
        mmap(NULL, HANDLER_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory != MAP_FAILED &&
        (sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = HANDLER_STACK}, NULL) < 0 ||
         pthread_setspecific(stack_key, memory) != 0))
        free_stack(memory);
}

void crashes_init(const char *notes)
{
    snprintf(path, sizeof(path), "%s.crashes", notes);
    release = identity_of_bytes(STOKER_RELEASE, strlen(STOKER_RELEASE)).low;
    read_notes();
    pthread_key_create(&stack_key, free_stack);
    struct sigaction action = {.sa_sigaction = on_fatal_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], &action, &earlier[fatal_signals[i]]);
}

/* ---- Trials ---- */

/* False if it gave up waiting. */
static bool pass_gate(bool alone)
{
    IN_STAGE(JOB_WAITING);
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += GATE_SECONDS;
    return (alone ? pthread_rwlock_timedwrlock : pthread_rwlock_timedrdlock)(&gate, &deadline) == 0;
}

static void log_once(struct suspect *suspect, const struct source *source, uint64_t index)
{
    if (!atomic_exchange(&suspect->logged, true))
        log_line("%s: %s", listing_path(&source->listing, source->root.path, index).text,
                 suspect->standing == SET_ASIDE
                     ? "set aside, since it crashed the daemon twice"
                     : "trying it alone, since a job with it crashed the daemon");
}

int crashes_begin(struct ordeal *ordeal, const struct source *source, struct sample *sample,
                  const struct sample *job, size_t count)
{
    struct suspect *suspect = suspect_count ? find_suspect(sample_identity(sample)) : NULL;
    *ordeal = (struct ordeal){.suspect = suspect};
    if (suspect)
        log_once(suspect, source, sample->index);
    if (suspect && suspect->standing == SET_ASIDE)
        return error_set(&sample->error, ERROR_SAMPLE,
                         "it crashed the daemon, and again when it was tried alone, so it is set "
                         "aside until it changes (the note is in %s)",
                         path);
    if (untried > 0)
        ordeal->gated = pass_gate(suspect && suspect->standing == SUSPECTED);
    if (*path)
        provide_stack();
    scene.suspect = suspect;
    scene.count = count;
    scene.job = job;
    return 0;
}

void crashes_end(const struct ordeal *ordeal, bool tried)
{
    enum standing suspected = SUSPECTED;
    scene.job = NULL;
    if (tried && ordeal->suspect &&
        atomic_compare_exchange_strong(&ordeal->suspect->standing, &suspected, CLEARED)) {
        note(ordeal->suspect->identity, CLEARED);
        untried--;
    }
    if (ordeal->gated)
        pthread_rwlock_unlock(&gate);
}
