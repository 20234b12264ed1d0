#include "proto/memfd.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "proto/write.h"

#define FIXED_SIZE (F_SEAL_SHRINK | F_SEAL_GROW)

int memfd_new_writable(const char *name, size_t size, struct error *err)
{
    AUTO_CLOSE int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, size) < 0 || fcntl(fd, F_ADD_SEALS, FIXED_SIZE | F_SEAL_SEAL) < 0)
        return error_from_errno(err, "cannot create %zu bytes of shared memory", size);
    return take_fd(&fd);
}

int memfd_begin(const char *name, struct error *err)
{
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return fd < 0 ? error_from_errno(err, "cannot create shared memory") : fd;
}

int memfd_append(int fd, const void *data, size_t size, struct error *err)
{
    return write_all(fd, data, size) < 0 ? error_from_errno(err, "cannot fill shared memory") : 0;
}

int memfd_make_constant(int fd, struct error *err)
{
    if (fcntl(fd, F_ADD_SEALS, FIXED_SIZE | F_SEAL_WRITE | F_SEAL_SEAL) < 0)
        return error_from_errno(err, "cannot seal shared memory");
    return 0;
}

int memfd_new_constant(const char *name, const struct iovec *parts, size_t count, struct error *err)
{
    AUTO_CLOSE int fd = memfd_begin(name, err);
    if (fd < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (memfd_append(fd, parts[i].iov_base, parts[i].iov_len, err) < 0)
            return -1;
    return memfd_make_constant(fd, err) < 0 ? -1 : take_fd(&fd);
}

static int map_sealed(int fd, int seals, int protection, int flags, struct mapping *mapping,
                      struct error *err)
{
    struct stat status;
    int found = fcntl(fd, F_GET_SEALS);
    if (found < 0 || (found & seals) != seals || fstat(fd, &status) < 0 || status.st_size == 0)
        return error_set(err, ERROR_PROTOCOL, "a message lacks the sealed memfd that it needs");
    void *data = mmap(NULL, status.st_size, protection, flags, fd, 0);
    if (data == MAP_FAILED)
        return error_from_errno(err, "cannot map %.1f MiB of shared memory",
                                in_mib(status.st_size));
    *mapping = (struct mapping){data, status.st_size};
    return 0;
}

int memfd_map_writable(int fd, struct mapping *mapping, struct error *err)
{
    return map_sealed(fd, FIXED_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, mapping, err);
}

/* Private, because Linux before 6.7 refuses even a read-only shared mapping of a write-sealed
 * memfd. Pages that are never written are shared all the same. */
int memfd_map_constant(int fd, struct mapping *mapping, struct error *err)
{
    return map_sealed(fd, FIXED_SIZE | F_SEAL_WRITE, PROT_READ, MAP_PRIVATE, mapping, err);
}

void mapping_clear(struct mapping *mapping)
{
    if (mapping->data)
        munmap(mapping->data, mapping->size);
    *mapping = (struct mapping){0};
}
