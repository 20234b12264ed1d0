#include "daemon/dataset/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

#include "daemon/system/text.h"
#include "proto/listing_builder.h"

#define EXTENSIONS ".jpg .jpeg .png .ppm .bmp .pgm .tif .tiff .webp"

struct names {
    char **items;
    size_t count, capacity;
};

/* One folder beneath a class, or the root. Folders link to the next that was found. */
struct folder {
    struct folder *parent, *next;
    dev_t device;
    ino_t inode;
    struct names images, subfolders;
    char path[]; /* relative to the root, which is "" */
};

struct scan {
    const struct root *root;
    int fd;
    struct listing_builder builder;
};

static uint32_t next_point(const char **text)
{
    uint32_t point;
    size_t length = utf8_decode(*text, &point);
    if (length == 0)
        point = 0xdc00 + (unsigned char)**text;
    *text += length ?: 1;
    return point;
}

int compare_names(const char *left, const char *right)
{
    while (*left == *right && *left > 0 && *left < 0x7f)
        left++, right++;
    for (;;) {
        uint32_t first = next_point(&left), second = next_point(&right);
        if (first != second || first == 0)
            return (first > second) - (first < second);
    }
}

static int by_name(const void *left, const void *right)
{
    return compare_names(*(char *const *)left, *(char *const *)right);
}

static int names_add(struct names *names, const char *name, struct error *err)
{
    if (names->count == names->capacity) {
        size_t capacity = MAX(16, 2 * names->capacity);
        char **items = reallocarray(names->items, capacity, sizeof(*items));
        if (!items)
            return error_no_memory(err);
        names->items = items;
        names->capacity = capacity;
    }
    if (!(names->items[names->count] = strdup(name)))
        return error_no_memory(err);
    names->count++;
    return 0;
}

static void names_sort(struct names *names)
{
    if (names->count > 1)
        qsort(names->items, names->count, sizeof(*names->items), by_name);
}

static void names_clear(struct names *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
}

static void free_folders(struct folder **first)
{
    while (*first) {
        struct folder *folder = *first;
        *first = folder->next;
        names_clear(&folder->images);
        names_clear(&folder->subfolders);
        free(folder);
    }
}

#define AUTO_FOLDERS __attribute__((cleanup(free_folders)))

static struct folder *folder_new(struct folder *parent, const char *name)
{
    const char *above = parent ? parent->path : "";
    size_t size = strlen(above) + strlen(name) + 2;
    struct folder *folder = calloc(1, sizeof(*folder) + size);
    if (folder) {
        folder->parent = parent;
        snprintf(folder->path, size, "%s%s%s", above, *above ? "/" : "", name);
    }
    return folder;
}

static bool has_image_extension(const char *name)
{
    const char *extension = strrchr(name, '.');
    for (const char *known = EXTENSIONS; extension && known; known = strchr(known + 1, '.')) {
        size_t length = strcspn(known, " ");
        if (strncasecmp(extension, known, length) == 0 && extension[length] == 0)
            return true;
    }
    return false;
}

/* A link that leads nowhere counts as a file, so that it is named when its turn comes. */
static bool is_folder(DIR *directory, const struct dirent *entry)
{
    struct stat status;
    if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(dirfd(directory), entry->d_name, &status, 0) == 0 && S_ISDIR(status.st_mode);
}

static bool is_own_ancestor(const struct folder *folder)
{
    for (const struct folder *above = folder->parent; above; above = above->parent)
        if (above->device == folder->device && above->inode == folder->inode)
            return true;
    return false;
}

static int cannot_list(const struct scan *scan, const struct folder *folder, struct error *err)
{
    return error_with_errno(err, ERROR_DATASET, "%s%s%s: cannot list the folder", scan->root->path,
                            *folder->path ? "/" : "", folder->path);
}

static int read_entries(const struct scan *scan, struct folder *folder, DIR *directory,
                        struct error *err)
{
    for (struct dirent *entry; errno = 0, entry = readdir(directory);) {
        if (entry->d_name[0] == '.')
            continue;
        struct names *names = is_folder(directory, entry)          ? &folder->subfolders
                              : has_image_extension(entry->d_name) ? &folder->images
                                                                   : NULL;
        if (names && names_add(names, entry->d_name, err) < 0)
            return -1;
    }
    return errno ? cannot_list(scan, folder, err) : 0;
}

/* A folder that a link leads back to is left empty. */
static int read_folder(const struct scan *scan, struct folder *folder, struct error *err)
{
    struct stat status;
    AUTO_CLOSE int fd =
        openat(scan->fd, *folder->path ? folder->path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return cannot_list(scan, folder, err);
    folder->device = status.st_dev;
    folder->inode = status.st_ino;
    if (is_own_ancestor(folder))
        return 0;
    DIR *directory = fdopendir(fd);
    if (!directory)
        return cannot_list(scan, folder, err);
    take_fd(&fd);
    int result = read_entries(scan, folder, directory, err);
    closedir(directory);
    return result;
}

/* Reads `first` and all that is beneath it, and returns how many folders that makes. */
static ssize_t read_tree(const struct scan *scan, struct folder *first, struct error *err)
{
    ssize_t count = 0;
    for (struct folder *folder = first, *last = first; folder; folder = folder->next, count++) {
        if (read_folder(scan, folder, err) < 0)
            return -1;
        for (size_t i = 0; i < folder->subfolders.count; i++)
            if (!(last = last->next = folder_new(folder, folder->subfolders.items[i])))
                return error_no_memory(err);
    }
    return count;
}

static size_t add_images(struct scan *scan, struct folder *folder, int64_t label)
{
    names_sort(&folder->images);
    for (size_t i = 0; i < folder->images.count; i++) {
        listing_add_file(&scan->builder, folder->path, folder->images.items[i]);
        listing_add_sample(&scan->builder, label, NULL);
    }
    return folder->images.count;
}

/* torchvision sorts a class's folders by their whole paths, and then each one's files. */
static int add_class(struct scan *scan, struct folder *top, size_t label, struct error *err)
{
    AUTO_FOLDERS struct folder *first = folder_new(top, top->subfolders.items[label]);
    ssize_t count = first ? read_tree(scan, first, err) : error_no_memory(err);
    if (count <= 0)
        return -1;
    AUTO_FREE char **paths = calloc(count, sizeof(*paths));
    if (!paths)
        return error_no_memory(err);
    struct names sorted = {.items = paths};
    for (struct folder *folder = first; folder; folder = folder->next)
        paths[sorted.count++] = folder->path;
    names_sort(&sorted);

    size_t images = 0;
    for (size_t i = 0; i < sorted.count; i++)
        images += add_images(scan, CONTAINER_OF(paths[i], struct folder, path), (int64_t)label);
    if (images == 0)
        return error_set(err, ERROR_DATASET,
                         "%s/%s: this class's folder has no images (" EXTENSIONS ")",
                         scan->root->path, first->path);
    listing_add_class(&scan->builder, first->path);
    return 0;
}

static int add_all(struct scan *scan, struct error *err)
{
    AUTO_FOLDERS struct folder *top = folder_new(NULL, "");
    if (!top)
        return error_no_memory(err);
    if (read_folder(scan, top, err) < 0)
        return -1;
    if (top->subfolders.count == 0 && add_images(scan, top, -1) == 0)
        return error_set(err, ERROR_DATASET,
                         "%s: the folder is empty: it has no class folders and no images "
                         "(" EXTENSIONS ")",
                         scan->root->path);
    names_sort(&top->subfolders);
    for (size_t label = 0; label < top->subfolders.count; label++)
        if (add_class(scan, top, label, err) < 0)
            return -1;
    return 0;
}

int folder_list(const struct root *root, struct error *err)
{
    AUTO_CLOSE int fd = root_open(root, err);
    if (fd < 0)
        return -1;
    struct scan scan = {.root = root, .fd = fd};
    int listing = add_all(&scan, err) < 0 ? -1 : listing_seal(&scan.builder, err);
    listing_builder_clear(&scan.builder);
    return listing;
}
