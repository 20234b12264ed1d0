#include "daemon/dataset/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

#include "daemon/dataset/name_order.h"
#include "proto/listing_builder.h"

#define MAX_DEPTH 64              /* folders above an image, its class's included */
#define MAX_CLASS_FOLDERS 4000000 /* links can make a few folders look like countless ones */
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
    unsigned depth;
    struct names subfolders;
    uint64_t first_image, images; /* among the builder's files */
    char path[];                  /* relative to the root, which is "" */
};

struct given_class {
    const char *name; /* first, for by_name() */
    int64_t label;
};

struct scan {
    const struct root *root;
    struct scan_progress *progress;
    struct given_class *given;
    size_t given_count;
    struct listing_builder builder;
};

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
        folder->depth = parent ? parent->depth + 1 : 0;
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

/* A link that leads nowhere counts as a file, so that it is named when its turn comes. What cannot
 * be examined may be a class, whose absence would shift the labels: opening it names the cause. */
static bool is_folder(DIR *directory, const struct dirent *entry)
{
    struct stat status;
    if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    if (fstatat(dirfd(directory), entry->d_name, &status, 0) == 0)
        return S_ISDIR(status.st_mode);
    return errno != ENOENT && errno != ENOTDIR && errno != ELOOP &&
           !has_image_extension(entry->d_name);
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
    struct sample_path path;
    root_error(err, "cannot list the folder");
    return error_context(err, "%s", path_join(&path, scan->root->path, folder->path));
}

static uint64_t *name_offsets(struct scan *scan, uint64_t first)
{
    return (uint64_t *)scan->builder.files.data + first;
}

/* Images go straight into the builder and are sorted there, so that each name is held once. */
static int read_entries(struct scan *scan, struct folder *folder, DIR *directory, struct error *err)
{
    folder->first_image = listing_file_count(&scan->builder);
    for (struct dirent *entry; errno = 0, entry = readdir(directory);) {
        progress_move(scan->progress);
        if (entry->d_name[0] == '.')
            continue;
        if (is_folder(directory, entry)) {
            if (names_add(&folder->subfolders, entry->d_name, err) < 0)
                return -1;
        } else if (has_image_extension(entry->d_name)) {
            listing_add_file(&scan->builder, folder->path, entry->d_name);
        }
    }
    progress_pause(scan->progress);
    if (errno)
        return cannot_list(scan, folder, err);
    if (listing_builder_check(&scan->builder, err) < 0)
        return -1;
    folder->images = listing_file_count(&scan->builder) - folder->first_image;
    if (folder->images > 1)
        sort_by_name(name_offsets(scan, folder->first_image), folder->images,
                     scan->builder.text.data + strlen(folder->path));
    return 0;
}

/* A folder that a link leads back to is left empty. */
static int read_folder(struct scan *scan, struct folder *folder, struct error *err)
{
    struct stat status;
    if (scan->progress->abandoned)
        return error_set(err, ERROR_DATASET, "nobody waits for the listing");
    progress_enter(scan->progress, scan->root->path, folder->path);
    AUTO_CLOSE int fd = root_open_file(scan->root, *folder->path ? folder->path : ".",
                                       O_RDONLY | O_DIRECTORY | O_CLOEXEC);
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
static ssize_t read_tree(struct scan *scan, struct folder *first, struct error *err)
{
    ssize_t count = 1;
    for (struct folder *folder = first, *last = first; folder; folder = folder->next) {
        if (folder->depth > MAX_DEPTH)
            return error_set(err, ERROR_DATASET,
                             "%s/%s: folders are nested deeper than the limit of %d",
                             scan->root->path, first->path, MAX_DEPTH);
        if (read_folder(scan, folder, err) < 0)
            return -1;
        if ((count += (ssize_t)folder->subfolders.count) > MAX_CLASS_FOLDERS)
            return error_set(err, ERROR_DATASET,
                             "%s/%s: with links followed, this class has more folders than the "
                             "limit of %d",
                             scan->root->path, first->path, MAX_CLASS_FOLDERS);
        for (size_t i = 0; i < folder->subfolders.count; i++)
            if (!(last = last->next = folder_new(folder, folder->subfolders.items[i])))
                return error_no_memory(err);
    }
    return count;
}

/* torchvision sorts a class's folders by their whole paths, and then each one's files. */
static int sort_folders(struct scan *scan, struct folder *first, size_t count, uint64_t images,
                        struct error *err)
{
    AUTO_FREE char **paths = calloc(count, sizeof(*paths));
    AUTO_FREE uint64_t *offsets = calloc(images, sizeof(*offsets));
    if (!paths || !offsets)
        return error_no_memory(err);
    struct names sorted = {.items = paths};
    for (struct folder *folder = first; folder; folder = folder->next)
        if (folder->images > 0)
            paths[sorted.count++] = folder->path;
    names_sort(&sorted);

    uint64_t *end = offsets;
    for (size_t i = 0; i < sorted.count; i++) {
        const struct folder *folder = CONTAINER_OF(paths[i], struct folder, path);
        end = mempcpy(end, name_offsets(scan, folder->first_image), folder->images * sizeof(*end));
    }
    memcpy(name_offsets(scan, listing_file_count(&scan->builder) - images), offsets,
           images * sizeof(*offsets));
    return 0;
}

static void add_samples(struct scan *scan, uint64_t count, int64_t label)
{
    for (uint64_t i = 0; i < count; i++)
        listing_add_sample(&scan->builder, label, NULL);
}

/* Returns how many images it has. */
static int64_t add_class(struct scan *scan, struct folder *top, const char *name, int64_t label,
                         struct error *err)
{
    uint64_t before = listing_file_count(&scan->builder);
    AUTO_FOLDERS struct folder *first = folder_new(top, name);
    ssize_t count = first ? read_tree(scan, first, err) : error_no_memory(err);
    if (count <= 0)
        return -1;
    uint64_t images = listing_file_count(&scan->builder) - before;
    if (count > 1 && images > 0 && sort_folders(scan, first, count, images, err) < 0)
        return -1;
    add_samples(scan, images, label);
    return (int64_t)images;
}

/* The client's classes, sorted by name. */
static int take_classes(struct scan *scan, ProtobufCBinaryData names, struct error *err)
{
    if (!wire_has_names(names))
        return error_set(err, ERROR_ARGUMENT, "each class's name must end with a NUL");
    for (const char *name = NULL; (name = wire_next_name(names, name));)
        scan->given_count++;
    if (!(scan->given = calloc(scan->given_count + 1, sizeof(*scan->given))))
        return error_no_memory(err);
    int64_t label = 0;
    for (const char *name = NULL; (name = wire_next_name(names, name)); label++) {
        scan->given[label] = (struct given_class){name, label};
        listing_add_class(&scan->builder, name);
    }
    qsort(scan->given, scan->given_count, sizeof(*scan->given), by_name);
    for (size_t i = 1; i < scan->given_count; i++)
        if (by_name(&scan->given[i - 1], &scan->given[i]) == 0)
            return error_set(err, ERROR_ARGUMENT, "classes has \"%s\" twice", scan->given[i].name);
    return 0;
}

static int add_given_class(struct scan *scan, struct folder *top, const char *name,
                           struct error *err)
{
    const struct given_class *given =
        bsearch(&name, scan->given, scan->given_count, sizeof(*given), by_name);
    if (!given)
        return error_set(err, ERROR_DATASET,
                         "%s/%s: this folder is not among the %zu given classes; add it to them, "
                         "or move it away",
                         scan->root->path, name, scan->given_count);
    return add_class(scan, top, name, given->label, err) < 0 ? -1 : 0;
}

static int add_found_class(struct scan *scan, struct folder *top, size_t label, struct error *err)
{
    const char *name = top->subfolders.items[label];
    int64_t images = add_class(scan, top, name, (int64_t)label, err);
    if (images == 0)
        return error_set(err, ERROR_DATASET,
                         "%s/%s: this class's folder has no images (" EXTENSIONS ")",
                         scan->root->path, name);
    listing_add_class(&scan->builder, name);
    return images < 0 ? -1 : 0;
}

static int add_all(struct scan *scan, struct error *err)
{
    AUTO_FOLDERS struct folder *top = folder_new(NULL, "");
    if (!top)
        return error_no_memory(err);
    if (read_folder(scan, top, err) < 0)
        return -1;
    if (top->subfolders.count == 0)
        add_samples(scan, top->images, -1);
    else
        scan->builder.files.size = 0; /* images beside class folders belong to no class */
    names_sort(&top->subfolders);
    for (size_t i = 0; i < top->subfolders.count; i++)
        if ((scan->given_count ? add_given_class(scan, top, top->subfolders.items[i], err)
                               : add_found_class(scan, top, i, err)) < 0)
            return -1;
    if (listing_file_count(&scan->builder) == 0)
        return error_set(err, ERROR_DATASET,
                         "%s: the folder is empty: it has no class folders with images, and no "
                         "images (" EXTENSIONS ")",
                         scan->root->path);
    return 0;
}

int folder_list(const Pb__ListFolder *request, struct root *root, struct scan_progress *progress,
                struct error *err)
{
    if (root_from_wire(root, request->root, err) < 0)
        return -1;
    progress_enter(progress, root->path, "");
    if (root_open(root, NULL, err) < 0)
        return -1;
    struct scan scan = {.root = root, .progress = progress};
    int listing = take_classes(&scan, request->classes, err)
                      ?: add_all(&scan, err) ?: listing_seal(&scan.builder, err);
    listing_builder_clear(&scan.builder);
    free(scan.given);
    return listing;
}
