#include "daemon/cache/disk_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>

#include "daemon/cache/directory.h"
#include "daemon/cache/disk_format.h"

#define PATIENCE_MS 500
#define KEY_DIGITS 32
#define FILE_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)

static const char *const file_names[] = {"keys", "data", "label"};

struct shelf_name shelf_name_of(const struct disk_home *home, struct identity key)
{
    struct shelf_name name;
    snprintf(name.text, sizeof(name.text), "shelf-%d.%u-%016" PRIx64 "%016" PRIx64,
             DISK_FORMAT_VERSION, home->content_version, key.high, key.low);
    return name;
}

/* Closes it, with errno set, unless it has that type and is ours alone. */
static int keep_if_ours(int fd, mode_t type, struct stat *status)
{
    if (fd >= 0 && fstat(fd, status) == 0) {
        if ((status->st_mode & S_IFMT) == type && only_we_can_change(status))
            return fd;
        errno = EPERM;
    }
    close_fd(&fd);
    return -1;
}

static int open_folder(int directory, const char *name, struct stat *status)
{
    return keep_if_ours(openat(directory, name, FILE_FLAGS | O_DIRECTORY), S_IFDIR, status);
}

static int open_file(int folder, const char *name, int flags)
{
    struct stat status;
    return keep_if_ours(openat(folder, name, FILE_FLAGS | flags, 0600), S_IFREG, &status);
}

/* Where there are no locks, a shelf in use may be evicted, and is then begun again. */
static bool try_lock(int folder, int kind)
{
    return flock(folder, kind | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

static int open_log(struct shelf_files *files, const char *name)
{
    int fd = open_file(files->folder, name, O_RDWR | O_APPEND | O_CREAT);
    if (fd >= 0 || (errno != EROFS && errno != EACCES))
        return fd;
    files->write_errno = errno;
    fd = open_file(files->folder, name, O_RDONLY);
    errno = files->write_errno;
    return fd;
}

/* Every opening writes the same bytes, so a race is harmless and damage is mended. */
static bool write_label(int folder, const struct shelf_label *label)
{
    struct disk_label stored = {.kind = label->kind};
    size_t length = strnlen(label->root, sizeof(stored.root) - 1);
    memcpy(stored.root, label->root, length);
    stored.checksum = disk_label_checksum(&stored);
    ssize_t size = (ssize_t)(offsetof(struct disk_label, root) + length);
    AUTO_CLOSE int fd = open_file(folder, "label", O_WRONLY | O_CREAT);
    return fd >= 0 && write(fd, &stored, size) == size && ftruncate(fd, size) == 0;
}

/* ENOENT and EWOULDBLOCK mean that someone is erasing the shelf, or looking at it. */
static bool try_to_open(struct shelf_files *files, int directory, const char *name)
{
    struct stat status;
    return (mkdirat(directory, name, 0700) == 0 || errno == EEXIST) &&
           (files->folder = open_folder(directory, name, &status)) >= 0 &&
           try_lock(files->folder, LOCK_SH) && (files->keys = open_log(files, "keys")) >= 0 &&
           (files->data = open_log(files, "data")) >= 0;
}

int shelf_files_open(struct shelf_files *files, const struct disk_home *home,
                     const struct shelf_label *label, struct error *err)
{
    *files = (struct shelf_files){-1, -1, -1, 0};
    AUTO_CLOSE int directory = cache_directory_open(home->directory, home->named, err);
    if (directory < 0)
        return -1;
    struct shelf_name name = shelf_name_of(home, label->key);
    for (int64_t deadline = now_ms() + PATIENCE_MS; !try_to_open(files, directory, name.text);) {
        int failure = errno;
        shelf_files_close(files);
        errno = failure;
        if (failure == EPERM || failure == ELOOP || failure == ENOTDIR)
            return error_set(err, ERROR_SYSTEM,
                             "%s/%s is not a folder of files that only user %u can change",
                             home->directory, name.text, geteuid());
        if ((failure != ENOENT && failure != EWOULDBLOCK) || now_ms() > deadline)
            return error_from_errno(err, "cannot write to %s", home->directory);
        usleep(200);
    }
    write_label(files->folder, label); /* only listings need it */
    futimens(files->folder, NULL);
    return 0;
}

void shelf_files_close(struct shelf_files *files)
{
    if (files->data >= 0)
        futimens(files->folder, NULL);
    close_fd(&files->data);
    close_fd(&files->keys);
    close_fd(&files->folder);
}

static uint64_t size_of(int folder, const char *name)
{
    struct stat status;
    return fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 ? status.st_size : 0;
}

static bool sight(struct shelf_sighting *shelf, const struct disk_home *home, int directory,
                  const char *name)
{
    struct stat status;
    if (fnmatch("shelf-[0-9]*.[0-9]*-*", name, 0) != 0 || strlen(name) >= sizeof(shelf->name.text))
        return false;
    AUTO_CLOSE int folder = open_folder(directory, name, &status);
    if (folder < 0)
        return false;
    struct shelf_name own = shelf_name_of(home, (struct identity){0});
    uint64_t keys = size_of(folder, "keys");
    *shelf = (struct shelf_sighting){
        .bytes = keys + size_of(folder, "data") + size_of(folder, "label"),
        .entries = keys / sizeof(struct disk_record),
        .used_at = MIN(MAX(status.st_mtim.tv_sec, 0), UINT32_MAX) * INT64_C(1000000000) +
                   status.st_mtim.tv_nsec,
        .in_use = !try_lock(folder, LOCK_EX),
        .current = strncmp(name, own.text, strlen(own.text) - KEY_DIGITS) == 0,
    };
    memcpy(shelf->name.text, name, strlen(name));
    return true;
}

static int by_last_use(const void *left, const void *right)
{
    const struct shelf_sighting *a = left, *b = right;
    return (a->used_at > b->used_at) - (a->used_at < b->used_at);
}

static int add_sightings(struct disk_survey *survey, const struct disk_home *home, DIR *listing,
                         struct error *err)
{
    struct shelf_sighting shelf;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (!sight(&shelf, home, survey->directory, entry->d_name))
            continue;
        void *grown = reallocarray(survey->shelves, survey->count + 1, sizeof(shelf));
        if (!grown)
            return error_no_memory(err);
        survey->shelves = grown;
        survey->shelves[survey->count++] = shelf;
        survey->bytes += shelf.bytes;
    }
    if (survey->count > 0)
        qsort(survey->shelves, survey->count, sizeof(shelf), by_last_use);
    return 0;
}

int disk_survey_take(struct disk_survey *survey, const struct disk_home *home, struct error *err)
{
    *survey =
        (struct disk_survey){.directory = cache_directory_open(home->directory, home->named, err)};
    if (survey->directory < 0)
        return -1;
    DIR *listing = opendir(home->directory);
    if (!listing)
        return error_from_errno(err, "cannot list %s", home->directory);
    int result = add_sightings(survey, home, listing, err);
    closedir(listing);
    return result;
}

void disk_survey_clear(struct disk_survey *survey)
{
    close_fd(&survey->directory);
    free(TAKE(survey->shelves));
}

bool shelf_read_label(int directory, const struct shelf_name *name, struct shelf_label *label)
{
    struct stat status;
    struct disk_label stored = {0};
    AUTO_CLOSE int folder = open_folder(directory, name->text, &status);
    AUTO_CLOSE int fd = folder < 0 ? -1 : open_file(folder, "label", O_RDONLY);
    if (fd < 0 || read(fd, &stored, offsetof(struct disk_label, root) + PATH_MAX - 1) < 0)
        return false;
    if (stored.kind >= SHELF_KINDS || stored.checksum != disk_label_checksum(&stored))
        return false;
    *label = (struct shelf_label){.kind = stored.kind};
    memcpy(label->root, stored.root, sizeof(label->root));
    return true;
}

/* A file that has another name too, as in a backup, keeps its content. */
static int erase_file(int folder, const char *name)
{
    struct stat status;
    AUTO_CLOSE int fd = open_file(folder, name, O_WRONLY);
    if (unlinkat(folder, name, 0) < 0)
        return errno == ENOENT ? 0 : -1;
    return fd >= 0 && fstat(fd, &status) == 0 && status.st_nlink == 0 ? ftruncate(fd, 0) : 0;
}

int shelf_erase(int directory, const struct shelf_name *name, bool even_in_use)
{
    struct stat status;
    AUTO_CLOSE int folder = open_folder(directory, name->text, &status);
    if (folder < 0)
        return errno == ENOENT ? 0 : -1;
    if (!try_lock(folder, LOCK_EX) && !even_in_use)
        return -1;
    for (size_t i = 0; i < COUNT_OF(file_names); i++)
        if (erase_file(folder, file_names[i]) < 0)
            return -1;
    unlinkat(directory, name->text, AT_REMOVEDIR); /* unless someone has begun it again */
    return 0;
}
