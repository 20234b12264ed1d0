/* Datasets whose samples are ranges of files or lie in memory, and reading a sample's bytes. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "client/lib/dataset.h"
#include "client/lib/report.h"

#define MAX_READ_SIZE (4 * GIB)

static int open_root(const char *root, struct error *err)
{
    int fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? error_with_errno(err, ERROR_DATASET, "%s: cannot open the folder", root) : fd;
}

static int add_stamped_files(struct listing_builder *builder, const char *root,
                             ProtobufCBinaryData names, struct error *err)
{
    if (!wire_has_names(names))
        return error_set(err, ERROR_ARGUMENT, "each file's name must end with a NUL");
    AUTO_CLOSE int fd = open_root(root, err);
    if (fd < 0)
        return -1;
    for (const char *name = NULL; (name = wire_next_name(names, name));) {
        struct stat status;
        if (fstatat(fd, name, &status, 0) < 0)
            return error_with_errno(err, ERROR_DATASET, "%s: cannot find %s", root, name);
        listing_add_file(builder, "", name);
        listing_stamp_file(builder, listing_stamp(&status));
    }
    return listing_builder_check(builder, err);
}

static int add_ranges(struct listing_builder *builder, const stoker_range *ranges,
                      const int64_t *labels, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (ranges[i].file >= listing_file_count(builder))
            return error_set(err, ERROR_ARGUMENT, "range %zu is of a file that has no name", i);
        listing_add_sample(builder, labels[i],
                           &(struct extent){ranges[i].file, ranges[i].offset, ranges[i].length});
    }
    return 0;
}

stoker_status stoker_dataset_from_ranges(const char *root, const char *names, size_t names_size,
                                         const stoker_range *ranges, const int64_t *labels,
                                         size_t count, stoker_dataset **result)
{
    struct error err;
    AUTO_BUILDER struct listing_builder builder = {0};
    ProtobufCBinaryData all = {names_size, (uint8_t *)names};
    if (add_stamped_files(&builder, root, all, &err) < 0 ||
        add_ranges(&builder, ranges, labels, count, &err) < 0 ||
        dataset_from_builder(root, &builder, result, &err) < 0)
        return report(&err);
    return STOKER_OK;
}

/* Pixels get the header of a PGM or PPM file, which makes them an image like any other. */
static int add_image(struct listing_builder *builder, const stoker_image *image, int64_t label,
                     struct error *err)
{
    struct extent extent = {IN_MEMORY, builder->memory_size, 0};
    if (image->width || image->height) {
        uint64_t pixels = (uint64_t)image->width * image->height;
        if (pixels == 0 || (image->size != pixels && image->size != 3 * pixels))
            return error_set(err, ERROR_ARGUMENT,
                             "%zu bytes are neither grey nor RGB pixels of %" PRIu32 " x %" PRIu32,
                             image->size, image->width, image->height);
        char header[32];
        int length = snprintf(header, sizeof(header), "P%d %" PRIu32 " %" PRIu32 " 255\n",
                              image->size == pixels ? 5 : 6, image->width, image->height);
        listing_add_memory(builder, header, length);
    }
    listing_add_memory(builder, image->data, image->size);
    extent.length = builder->memory_size - extent.offset;
    listing_add_sample(builder, label, &extent);
    return listing_builder_check(builder, err);
}

stoker_status stoker_dataset_from_memory(const stoker_image *images, const int64_t *labels,
                                         size_t count, stoker_dataset **result)
{
    struct error err;
    AUTO_BUILDER struct listing_builder builder = {0};
    for (size_t i = 0; i < count; i++) {
        if (add_image(&builder, &images[i], labels[i], &err) < 0) {
            error_prepend(&err, "image %zu", i);
            return report(&err);
        }
    }
    return dataset_from_builder("/", &builder, result, &err) < 0 ? report(&err) : STOKER_OK;
}

static int open_source(const char *root, struct sample_source *source, struct error *err)
{
    struct stat status;
    char path[2 * PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", *source->name == '/' ? "" : root, source->name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_with_errno(err, ERROR_SAMPLE, "cannot open the file");
    if (!S_ISREG(status.st_mode))
        return error_set(err, ERROR_SAMPLE, "not a regular file");
    if (source->length == WHOLE_FILE)
        source->length = status.st_size;
    if (source->length > MAX_READ_SIZE)
        return error_set(err, ERROR_SAMPLE, "over the limit of %.0f MiB", in_mib(MAX_READ_SIZE));
    return take_fd(&fd);
}

/* The stamp is checked last, so that it vouches for the bytes. */
static int read_range(int fd, const struct sample_source *source, uint8_t *data, struct error *err)
{
    uint64_t done = 0;
    for (ssize_t got = 1; got > 0 && done < source->length; done += got)
        if ((got = TEMP_FAILURE_RETRY(
                 pread(fd, data + done, source->length - done, source->offset + done))) < 0)
            return error_from_errno(err, "cannot read the file");
    struct stat status;
    if (fstat(fd, &status) < 0)
        return error_from_errno(err, "cannot examine the file");
    if (listing_check_stamp(source, &status, err) < 0)
        return -1;
    if (done < source->length)
        return error_set(err, ERROR_SAMPLE, "the file ends before the sample does");
    return 0;
}

static int read_source(const char *root, struct sample_source *source, void **result,
                       struct error *err)
{
    AUTO_CLOSE int fd = -1;
    if (!source->memory && (fd = open_source(root, source, err)) < 0)
        return -1;
    AUTO_FREE uint8_t *data = malloc(source->length + 1);
    if (!data)
        return error_no_memory(err);
    if (source->memory)
        memcpy(data, source->memory, source->length);
    else if (read_range(fd, source, data, err) < 0)
        return -1;
    *result = TAKE(data);
    return 0;
}

static bool find_member(const struct listing *listing, size_t index, const char *name,
                        struct sample_source *source)
{
    for (uint64_t number = 0; number < listing->header.member_names; number++)
        if (strcmp(listing_member_name(listing, number), name) == 0)
            return listing_member(listing, index, number, source);
    return false;
}

stoker_status stoker_dataset_read(const stoker_dataset *dataset, size_t index, const char *member,
                                  void **data, size_t *size)
{
    struct error err;
    const struct listing *listing = &dataset->listing;
    *data = NULL;
    *size = 0;
    if (dataset_require_listed(dataset, &err) < 0)
        return report(&err);
    if (index >= listing->header.samples) {
        error_format(&err, ERROR_ARGUMENT, 0,
                     "index %zu is outside the dataset's %" PRIu64 " samples", index,
                     listing->header.samples);
        return report(&err);
    }
    struct sample_source source = listing_sample(listing, index);
    if (member && !find_member(listing, index, member, &source))
        return STOKER_OK;
    if (read_source(dataset->root, &source, data, &err) == 0) {
        *size = source.length;
        return STOKER_OK;
    }
    struct sample_path path = listing_path(listing, dataset->root, index);
    if (err.code == ERROR_SAMPLE)
        return report_file(path.text, err.message);
    error_prepend(&err, "%s", path.text);
    return report(&err);
}
