#include "client/lib/dataset.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "client/lib/options.h"
#include "client/lib/report.h"
#include "proto/annotations.h"
#include "proto/frame.h"

#define MAX_NAMES_SIZE (FRAME_MAX_SIZE - MIB)

#define AUTO_DATASET __attribute__((cleanup(free_dataset)))

static void free_dataset(stoker_dataset **dataset)
{
    stoker_dataset_free(*dataset);
}

/* Links are not resolved, so that paths in messages are the ones that the user knows. */
static int make_absolute(char absolute[PATH_MAX], const char *path, struct error *err)
{
    char here[PATH_MAX] = "";
    if (!*path)
        return error_set(err, ERROR_ARGUMENT, "the dataset's folder has an empty name");
    if (*path != '/' && !getcwd(here, sizeof(here)))
        return error_with_errno(err, ERROR_DATASET, "%s: cannot find the current folder", path);
    const char *separator = *path == '/' || strcmp(here, "/") == 0 ? "" : "/";
    int length = snprintf(absolute, PATH_MAX, "%s%s%s", here, separator, path);
    if (length >= PATH_MAX)
        return error_set(err, ERROR_ARGUMENT, "the path of the dataset's folder is too long");
    while (length > 1 && absolute[length - 1] == '/')
        absolute[--length] = 0;
    return 0;
}

int dataset_describe_root(stoker_dataset *dataset, Pb__Root *root, struct error *err)
{
    struct stat status;
    if (stat(dataset->root, &status) < 0)
        return error_with_errno(err, ERROR_DATASET, "%s: cannot open the folder", dataset->root);
    if (!S_ISDIR(status.st_mode))
        return error_set(err, ERROR_DATASET, "%s: not a folder", dataset->root);
    pb__root__init(root);
    root->path = wire_text(dataset->root);
    root->device = status.st_dev;
    root->inode = status.st_ino;
    return 0;
}

int dataset_require_listed(const stoker_dataset *dataset, struct error *err)
{
    if (dataset->fd >= 0)
        return 0;
    return error_set(err, ERROR_ARGUMENT, "%s: the dataset is not listed: see stoker_dataset_wait",
                     dataset->root);
}

static int dataset_new(const char *root, stoker_dataset **made, struct error *err)
{
    stoker_dataset *dataset = *made = calloc(1, sizeof(*dataset));
    if (!dataset)
        return error_no_memory(err);
    dataset->users = 1;
    dataset->fd = dataset->annotations_fd = -1;
    return make_absolute(dataset->root, root, err);
}

static int adopt_listing(stoker_dataset *dataset, int *fd, struct error *err)
{
    if (listing_map(&dataset->listing, *fd, err) < 0)
        return -1;
    dataset->fd = take_fd(fd);
    for (size_t i = 0; i < sizeof(dataset->listing.header.fingerprint); i++)
        snprintf(dataset->fingerprint + 2 * i, 3, "%02x", dataset->listing.header.fingerprint[i]);
    return 0;
}

static int annotate(const stoker_dataset *plain, struct iovec bytes, stoker_dataset **made,
                    struct error *err)
{
    struct annotations checked;
    if (dataset_require_listed(plain, err) < 0)
        return -1;
    AUTO_CLOSE int listing = fcntl(plain->fd, F_DUPFD_CLOEXEC, 0);
    if (listing < 0)
        return error_from_errno(err, "cannot share the dataset's listing");
    if (bytes.iov_len == 0)
        return error_set(err, ERROR_ARGUMENT, "the dataset's annotations are empty");
    if (dataset_new(plain->root, made, err) < 0 || adopt_listing(*made, &listing, err) < 0)
        return -1;
    int fd = (*made)->annotations_fd = memfd_new_constant("stoker-annotations", &bytes, 1, err);
    if (fd < 0 || annotations_map(&checked, fd, plain->listing.header.samples, err) < 0)
        return -1;
    annotations_unmap(&checked);
    return 0;
}

stoker_status stoker_dataset_annotate(const stoker_dataset *plain, const void *annotations,
                                      size_t size, stoker_dataset **result)
{
    struct error err;
    AUTO_DATASET stoker_dataset *dataset = NULL;
    if (annotate(plain, (struct iovec){(void *)annotations, size}, &dataset, &err) < 0)
        return report(&err);
    *result = TAKE(dataset);
    return STOKER_OK;
}

static int prepare_listing(const char *root, const char *names, size_t names_size,
                           const stoker_options *options, stoker_dataset **made, struct error *err)
{
    Pb__Root exists;
    if (dataset_new(root, made, err) < 0 || dataset_describe_root(*made, &exists, err) < 0)
        return -1;
    if (names_size > MAX_NAMES_SIZE)
        return error_set(err, ERROR_ARGUMENT,
                         "the names of classes or shards take %.1f MiB, over the limit of %.0f",
                         in_mib(names_size), in_mib(MAX_NAMES_SIZE));
    if (!((*made)->names.data = malloc(names_size + 1)))
        return error_no_memory(err);
    if (((*made)->names.len = names_size) > 0)
        memcpy((*made)->names.data, names, names_size);
    return link_init(&(*made)->link, options ? options->socket : NULL, err);
}

stoker_status stoker_dataset_from_classes(const char *root, const char *classes,
                                          size_t classes_size, const stoker_options *options,
                                          stoker_dataset **result)
{
    struct error err;
    AUTO_DATASET stoker_dataset *dataset = NULL;
    if (prepare_listing(root, classes, classes_size, options, &dataset, &err) < 0)
        return report(&err);
    *result = TAKE(dataset);
    return STOKER_OK;
}

stoker_status stoker_dataset_from_folder(const char *root, const stoker_options *options,
                                         stoker_dataset **result)
{
    return stoker_dataset_from_classes(root, NULL, 0, options, result);
}

static int copy_text(char **copy, const char *text, struct error *err)
{
    return text && !(*copy = strdup(text)) ? error_no_memory(err) : 0;
}

stoker_status stoker_dataset_from_shards(const char *root, const char *names, size_t names_size,
                                         const char *image, const char *label,
                                         const stoker_options *options, stoker_dataset **result)
{
    struct error err;
    AUTO_DATASET stoker_dataset *dataset = NULL;
    if (prepare_listing(root, names, names_size, options, &dataset, &err) < 0 ||
        copy_text(&dataset->image, image, &err) < 0 || copy_text(&dataset->label, label, &err) < 0)
        return report(&err);
    dataset->has_shards = true;
    *result = TAKE(dataset);
    return STOKER_OK;
}

static int ask_for_shards(stoker_dataset *dataset, Pb__Root *root, struct error *err)
{
    Pb__ListShards list = PB__LIST_SHARDS__INIT;
    list.root = root;
    list.shards = dataset->names;
    list.image = wire_text(dataset->image ?: "");
    list.label = wire_text(dataset->label ?: "");
    list.unlabelled = dataset->label && !*dataset->label;
    return session_send(dataset->link.session, CLIENT_MESSAGE(list_shards, LIST_SHARDS, &list), -1,
                        err);
}

static int ask_for_listing(stoker_dataset *dataset, struct error *err)
{
    Pb__Root root;
    dataset->link.fresh = false;
    if (dataset_describe_root(dataset, &root, err) < 0)
        return -1;
    if (dataset->has_shards)
        return ask_for_shards(dataset, &root, err);
    Pb__ListFolder list = PB__LIST_FOLDER__INIT;
    list.root = &root;
    list.classes = dataset->names;
    return session_send(dataset->link.session, CLIENT_MESSAGE(list_folder, LIST_FOLDER, &list), -1,
                        err);
}

static int take_answer(stoker_dataset *dataset, struct incoming *incoming, struct error *err)
{
    ProtobufCBinaryData warning = incoming->message->listing->warning;
    if (adopt_listing(dataset, &incoming->fd, err) < 0)
        return -1;
    dataset->warning = warning.len ? strndup((const char *)warning.data, warning.len) : NULL;
    return 0;
}

static int await_listing(stoker_dataset *dataset, int64_t deadline, struct error *err)
{
    while (dataset->fd < 0) {
        AUTO_INCOMING struct incoming incoming = INCOMING_INIT;
        int result = link_up(&dataset->link, deadline, err);
        if (result > 0 && dataset->link.fresh && ask_for_listing(dataset, err) < 0)
            return -1;
        if (result <= 0 || (result = link_receive(&dataset->link, deadline, &incoming, err)) <= 0)
            return result;
        if (result != LINK_LOST &&
            incoming.message->body_case == PB__DAEMON_MESSAGE__BODY_LISTING &&
            take_answer(dataset, &incoming, err) < 0)
            return -1;
    }
    return 1;
}

stoker_status stoker_dataset_wait(stoker_dataset *dataset, int timeout_ms)
{
    struct error err;
    if (dataset->fd >= 0)
        return STOKER_OK;
    int result = await_listing(dataset, deadline_after(timeout_ms), &err);
    if (result != 0)
        link_down(&dataset->link);
    return report_progress(result, &err);
}

/* So that copies of a dataset have the same fingerprint. */
static const char *relative_name(const char *root, const char *name)
{
    size_t length = strlen(root);
    if (strncmp(name, root, length) != 0 || (name[length] != '/' && length > 1))
        return name;
    return name + length + strspn(name + length, "/");
}

int dataset_from_builder(const char *root, struct listing_builder *builder, stoker_dataset **result,
                         struct error *err)
{
    AUTO_DATASET stoker_dataset *dataset = NULL;
    if (dataset_new(root, &dataset, err) < 0)
        return -1;
    if (listing_sample_count(builder) == 0 && builder->error.code == ERROR_NONE)
        return error_set(err, ERROR_DATASET, "the dataset has no samples");
    AUTO_CLOSE int fd = listing_seal(builder, err);
    if (fd < 0 || adopt_listing(dataset, &fd, err) < 0)
        return -1;
    *result = TAKE(dataset);
    return 0;
}

static int list_files(struct listing_builder *builder, const char *root, const char *names,
                      size_t names_size, const int64_t *labels, size_t count, struct error *err)
{
    if (count == 0)
        return error_set(err, ERROR_DATASET, "%s: the dataset has no samples", root);
    size_t used = 0, found = 0;
    for (const char *end; found < count && (end = memchr(names + used, 0, names_size - used));) {
        listing_add_file(builder, "", relative_name(root, names + used));
        listing_add_sample(builder, labels[found++], NULL);
        used = end + 1 - names;
    }
    if (found < count || used < names_size)
        return error_set(err, ERROR_ARGUMENT, "there are %zu labels, but %s file names", count,
                         found < count ? "fewer" : "more");
    return 0;
}

stoker_status stoker_dataset_from_files(const char *root, const char *names, size_t names_size,
                                        const int64_t *labels, size_t count,
                                        stoker_dataset **result)
{
    struct error err;
    char absolute[PATH_MAX];
    AUTO_BUILDER struct listing_builder builder = {0};
    if (make_absolute(absolute, root, &err) < 0 ||
        list_files(&builder, absolute, names, names_size, labels, count, &err) < 0 ||
        dataset_from_builder(absolute, &builder, result, &err) < 0)
        return report(&err);
    return STOKER_OK;
}

const void *stoker_dataset_save(const stoker_dataset *dataset, size_t *size)
{
    *size = dataset->listing.mapping.size;
    return dataset->listing.mapping.data;
}

stoker_status stoker_dataset_load(const char *root, const void *saved, size_t size,
                                  stoker_dataset **result)
{
    struct error err;
    AUTO_DATASET stoker_dataset *dataset = NULL;
    const struct iovec all = {(void *)saved, size};
    AUTO_CLOSE int fd = memfd_new_constant("stoker-listing", &all, 1, &err);
    if (fd < 0 || dataset_new(root, &dataset, &err) < 0)
        return report(&err);
    if (adopt_listing(dataset, &fd, &err) < 0) {
        if (err.code == ERROR_PROTOCOL)
            error_format(&err, ERROR_ARGUMENT, 0,
                         "the saved dataset is damaged, or from another release; make it again");
        return report(&err);
    }
    *result = TAKE(dataset);
    return STOKER_OK;
}

size_t stoker_dataset_size(const stoker_dataset *dataset)
{
    return dataset->listing.header.samples;
}

const char *stoker_dataset_root(const stoker_dataset *dataset)
{
    return dataset->root;
}

const char *stoker_dataset_name(const stoker_dataset *dataset, size_t index)
{
    return index < stoker_dataset_size(dataset) ? listing_sample(&dataset->listing, index).name
                                                : NULL;
}

const int64_t *stoker_dataset_labels(const stoker_dataset *dataset)
{
    return dataset->listing.labels;
}

size_t stoker_dataset_class_count(const stoker_dataset *dataset)
{
    return dataset->listing.header.classes;
}

const char *stoker_dataset_class_name(const stoker_dataset *dataset, size_t index)
{
    return index < stoker_dataset_class_count(dataset) ? listing_class(&dataset->listing, index)
                                                       : NULL;
}

const char *stoker_dataset_member_name(const stoker_dataset *dataset, size_t index)
{
    const struct listing *listing = &dataset->listing;
    return index < listing->header.member_names ? listing_member_name(listing, index) : NULL;
}

const char *stoker_dataset_warning(const stoker_dataset *dataset)
{
    return dataset->warning;
}

const char *stoker_dataset_fingerprint(const stoker_dataset *dataset)
{
    return dataset->fingerprint;
}

stoker_dataset *dataset_ref(stoker_dataset *dataset)
{
    dataset->users++;
    return dataset;
}

void stoker_dataset_free(stoker_dataset *dataset)
{
    if (!dataset || --dataset->users > 0)
        return;
    link_down(&dataset->link);
    listing_unmap(&dataset->listing);
    close_fd(&dataset->fd);
    close_fd(&dataset->annotations_fd);
    free(dataset->warning);
    free(dataset->names.data);
    free(dataset->image);
    free(dataset->label);
    free(dataset);
}
