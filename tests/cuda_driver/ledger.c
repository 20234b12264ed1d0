#include "tests/cuda_driver/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

struct tally {
    uint64_t bytes;
    off_t end; /* of the last claim */
};

/* A new open file description each time. */
static int open_ledger(int gpu)
{
    static int private_ledger[MAX_GPUS]; /* descriptor + 1 */
    char path[PATH_MAX];
    if (driver.settings.folder) {
        snprintf(path, sizeof path, "%s/gpu%d.ledger", driver.settings.folder, gpu);
        return open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    }
    if (!private_ledger[gpu])
        private_ledger[gpu] = memfd_create("standin-ledger", MFD_CLOEXEC) + 1;
    snprintf(path, sizeof path, "/proc/self/fd/%d", private_ledger[gpu] - 1);
    return open(path, O_RDWR | O_CLOEXEC);
}

/* The kernel names any one lock in a range, so look on both sides of it. */
static void add_claims(int fd, off_t start, off_t end, struct tally *tally)
{
    while (start < end) {
        struct flock lock = {.l_type = F_WRLCK, .l_start = start, .l_len = end - start};
        if (fcntl(fd, F_OFD_GETLK, &lock) < 0)
            die("cannot read a GPU's ledger: %m");
        if (lock.l_type == F_UNLCK)
            return;
        add_claims(fd, start, lock.l_start, tally);
        start = lock.l_start + lock.l_len;
        tally->bytes += lock.l_len;
        tally->end = start > tally->end ? start : tally->end;
    }
}

static struct tally count_claims(int fd)
{
    struct tally tally = {.end = 1};
    add_claims(fd, 1, INT64_MAX, &tally);
    return tally;
}

static bool lock_range(int fd, off_t start, off_t size)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = start, .l_len = size};
    return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

CUresult ledger_claim(int gpu, size_t size, int *claim)
{
    int fd = open_ledger(gpu);
    if (fd < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    while (flock(fd, LOCK_EX) < 0) /* one claimant at a time; independent of the range locks */
        if (errno != EINTR)
            die("cannot lock a GPU's ledger: %m");
    struct tally tally = count_claims(fd);
    uint64_t capacity = driver.settings.capacity;
    bool fits = size <= capacity && tally.bytes <= capacity - size &&
                lock_range(fd, tally.end, (off_t)size);
    flock(fd, LOCK_UN);
    if (!fits) {
        close(fd);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *claim = fd;
    return CUDA_SUCCESS;
}

CUresult ledger_in_use(int gpu, uint64_t *bytes)
{
    int fd = open_ledger(gpu);
    if (fd < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    *bytes = count_claims(fd).bytes;
    close(fd);
    return CUDA_SUCCESS;
}

void *ledger_hold(int claim)
{
    void *hold = mmap(NULL, 1, PROT_NONE, MAP_SHARED, claim, 0);
    if (hold == MAP_FAILED)
        return NULL;
    madvise(hold, 1, MADV_DONTFORK);
    return hold;
}

CUresult ledger_take_gpu(int gpu, void **hold)
{
    int fd = open_ledger(gpu);
    if (fd < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    *hold = lock_range(fd, 0, 1) ? ledger_hold(fd) : NULL;
    close(fd);
    return *hold ? CUDA_SUCCESS : CUDA_ERROR_DEVICE_UNAVAILABLE;
}

void ledger_drop(void *hold)
{
    if (hold)
        munmap(hold, 1);
}
