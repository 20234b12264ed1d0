#include "daemon/cache/index_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "daemon/cache/directory.h"
#include "daemon/cache/index_format.h"

#define LOCK_PATIENCE_MS 500

struct name {
    char text[48];
};

static struct name file_name(const struct index_store *store, const char *kind)
{
    struct name name;
    snprintf(name.text, sizeof(name.text), "seek-index-%d.%u.%s", INDEX_FORMAT_VERSION,
             store->settings.content_version, kind);
    return name;
}

/* A daemon of another release that still has them mapped is not disturbed. */
static void remove_other_versions(const struct index_store *store)
{
    struct name own = file_name(store, "");
    DIR *directory = opendir(store->directory);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const char *name = entry->d_name;
        bool ours = fnmatch("seek-index-[0-9]*.[0-9]*.table", name, 0) == 0 ||
                    fnmatch("seek-index-[0-9]*.[0-9]*.log", name, 0) == 0;
        if (ours && strncmp(name, own.text, strlen(own.text)) != 0)
            unlinkat(dirfd(directory), name, 0);
    }
    closedir(directory);
}

static int open_file(struct index_files *files, const struct index_store *store, int directory,
                     const char *kind, struct error *err)
{
    const int flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
    struct name name = file_name(store, kind);
    int fd = openat(directory, name.text, flags | O_RDWR | O_CREAT, 0600);
    if (fd >= 0)
        return fd;
    files->write_errno = errno;
    if (errno == EROFS || errno == EACCES || errno == EPERM)
        fd = openat(directory, name.text, flags | O_RDONLY);
    errno = files->write_errno;
    return fd < 0 ? error_from_errno(err, "cannot write to %s", store->directory) : fd;
}

/* A stopped daemon must not hold up the others. Where there are no locks, a race costs records. */
static int lock(const struct index_store *store, int fd, struct error *err)
{
    int64_t deadline = now_ms() + LOCK_PATIENCE_MS;
    while (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        if (now_ms() > deadline)
            return error_set(err, ERROR_SYSTEM, "another process keeps the index in %s locked",
                             store->directory);
        usleep(200);
    }
    return 0;
}

static int check_owner(struct index_file *file, const struct index_store *store, struct error *err)
{
    if (fstat(file->fd, &file->status) < 0)
        return error_from_errno(err, "cannot look at the index in %s", store->directory);
    if (!S_ISREG(file->status.st_mode) || !only_we_can_change(&file->status))
        return error_set(err, ERROR_SYSTEM,
                         "the index in %s is not in files that only user %u can change",
                         store->directory, geteuid());
    return 0;
}

/* A file that has been replaced is mapped over the old one, under the feet of other workers. One
 * that is read-only gets a private mapping, so that a write of theirs is harmless. */
static int map(struct index_mapping *mapping, const struct index_file *file, uint64_t size,
               bool writable, bool again)
{
    if (mapping->data && !again && mapping->device == file->status.st_dev &&
        mapping->inode == file->status.st_ino)
        return 0;
    int flags = (writable ? MAP_SHARED : MAP_PRIVATE | MAP_NORESERVE);
    size = mapping->data ? mapping->size : size;
    void *data = mmap(mapping->data, size, PROT_READ | PROT_WRITE,
                      flags | (mapping->data ? MAP_FIXED : 0), file->fd, 0);
    if (data == MAP_FAILED)
        return -1;
    madvise(data, size, MADV_DONTDUMP);
    if (!mapping->data) {
        mapping->data = data;
        mapping->size = size;
    }
    mapping->device = file->status.st_dev;
    mapping->inode = file->status.st_ino;
    return 0;
}

/* Without a limit of its own, a daemon uses all that one with a higher limit has left. */
static int map_both(const struct index_files *files, struct index_store *store, struct error *err)
{
    uint64_t found = files->table.status.st_size + files->log.status.st_size;
    uint64_t size = store->settings.limit ?: MAX(found, INDEX_DEFAULT_LIMIT);
    bool writable = !files->write_errno, again = writable != store->writable;
    if (map(&store->table, &files->table, MIN(size, index_table_size(INDEX_MAX_BUCKET_BITS)),
            writable, again) < 0 ||
        map(&store->log, &files->log, MIN(size, INDEX_MAX_LOG), writable, again) < 0)
        return error_from_errno(err, "cannot map the index in %s", store->directory);
    store->writable = writable;
    return 0;
}

int index_files_open(struct index_files *files, struct index_store *store, struct error *err)
{
    *files = (struct index_files){.table.fd = -1, .log.fd = -1};
    AUTO_CLOSE int directory =
        cache_directory_open(store->directory, store->settings.directory != NULL, err);
    if (directory < 0)
        return -1;
    if (!store->mapped)
        remove_other_versions(store);
    if ((files->table.fd = open_file(files, store, directory, "table", err)) < 0 ||
        (files->log.fd = open_file(files, store, directory, "log", err)) < 0 ||
        lock(store, files->table.fd, err) < 0 || check_owner(&files->table, store, err) < 0 ||
        check_owner(&files->log, store, err) < 0)
        return -1;
    return map_both(files, store, err);
}

void index_files_close(struct index_files *files)
{
    if (files->table.fd >= 0)
        flock(files->table.fd, LOCK_UN); /* the mapping would keep it */
    close_fd(&files->table.fd);
    close_fd(&files->log.fd);
}
