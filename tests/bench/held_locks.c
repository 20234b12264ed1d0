/* Preloaded into stokerd, adds up how long each mutex is held, in the file $STOKER_HELD_LOCKS.
 * The times include one reading of the clock, and any time that the holder was off its CPU. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "proto/base.h"

#define EXPORTED __attribute__((visibility("default")))
#define MAX_LOCKS 4096

/* Only the mutex's holder writes to it. scaling.py reads the same layout. */
static struct record {
    _Atomic uint64_t mutex;
    int64_t since, held_ns, holds;
} * records;

static int (*real_lock)(pthread_mutex_t *), (*real_unlock)(pthread_mutex_t *);
static int (*real_wait)(pthread_cond_t *, pthread_mutex_t *);
static int (*real_timedwait)(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);

/* Other libraries' constructors may lock before this one's has run. */
__attribute__((constructor)) static void start(void)
{
    if (records)
        return;
    real_lock = dlsym(RTLD_NEXT, "pthread_mutex_lock");
    real_unlock = dlsym(RTLD_NEXT, "pthread_mutex_unlock");
    real_wait = dlsym(RTLD_NEXT, "pthread_cond_wait");
    real_timedwait = dlsym(RTLD_NEXT, "pthread_cond_timedwait");
    const char *path = getenv("STOKER_HELD_LOCKS");
    AUTO_CLOSE int fd = path ? open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : -1;
    size_t size = MAX_LOCKS * sizeof(*records);
    if (fd < 0 || ftruncate(fd, (off_t)size) < 0)
        abort();
    records = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
    if (records == MAP_FAILED)
        abort();
}

static struct record *record_of(const pthread_mutex_t *mutex)
{
    uint64_t key = (uintptr_t)mutex;
    for (uint64_t tries = 0; tries < MAX_LOCKS; tries++) {
        struct record *record = &records[(key / 8 + tries) % MAX_LOCKS];
        uint64_t none = 0;
        if (record->mutex == key || atomic_compare_exchange_strong(&record->mutex, &none, key))
            return record;
    }
    abort();
}

static int taken(const pthread_mutex_t *mutex, int result)
{
    struct record *record = record_of(mutex);
    record->holds++;
    record->since = clock_ns(CLOCK_MONOTONIC);
    return result;
}

static void leaving(const pthread_mutex_t *mutex)
{
    struct record *record = record_of(mutex);
    if (record->since)
        record->held_ns += clock_ns(CLOCK_MONOTONIC) - record->since;
    record->since = 0;
}

EXPORTED int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    start();
    return taken(mutex, real_lock(mutex));
}

EXPORTED int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    leaving(mutex);
    return real_unlock(mutex);
}

EXPORTED int pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
    leaving(mutex);
    return taken(mutex, real_wait(cond, mutex));
}

EXPORTED int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
                                    const struct timespec *abstime)
{
    leaving(mutex);
    return taken(mutex, real_timedwait(cond, mutex, abstime));
}
