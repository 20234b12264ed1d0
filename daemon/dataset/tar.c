#include "daemon/dataset/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>

#define BLOCK 512
#define READ_BYTES (8 * KIB) /* takes in a sample's small members and the next header */
/* In place of a sample's offset and length. Change the second with struct record. */
#define IDENTITY_OFFSET UINT64_MAX
#define IDENTITY_VERSION 1

/* In the index, each is followed by the name, its NUL, and the content. */
struct record {
    uint64_t offset, length;
    uint32_t name_size, has_content;
};

struct walk {
    struct tar_index *index;
    struct tar_context *context;
    struct archive *archive;
    int fd;
    int read_errno;
    uint64_t position; /* in the file */
    uint64_t end;      /* of the last whole member, in the unpacked stream */
    uint8_t buffer[READ_BYTES];
};

static la_ssize_t read_more(struct archive *archive, void *context, const void **data)
{
    (void)archive;
    struct walk *walk = context;
    ssize_t got = TEMP_FAILURE_RETRY(pread(walk->fd, walk->buffer, READ_BYTES, walk->position));
    if (got < 0)
        walk->read_errno = errno;
    else
        walk->position += got;
    progress_move(walk->context->progress);
    *data = walk->buffer;
    return got;
}

static la_int64_t skip(struct archive *archive, void *context, la_int64_t wanted)
{
    (void)archive;
    struct walk *walk = context;
    uint64_t size = walk->index->status.st_size;
    uint64_t skipped = MIN((uint64_t)wanted, size - MIN(size, walk->position));
    walk->position += skipped;
    return (la_int64_t)skipped;
}

static const char *unpacked(const struct walk *walk)
{
    return walk->index->compressed ? " of what it unpacks to" : "";
}

static int report_damage(struct walk *walk, struct error *err)
{
    if ((errno = walk->read_errno))
        return error_from_errno(err, "cannot read byte %" PRIu64, walk->position);
    if (archive_errno(walk->archive) == ENOMEM)
        return error_no_memory(err);
    const char *cause = archive_error_string(walk->archive) ?: "no cause is given";
    bool cut = strcasestr(cause, "truncated");
    if (!cut && walk->end == 0 && !walk->index->compressed)
        return error_set(err, ERROR_DATASET,
                         "not a tar file (%s); if it is compressed, and not by gzip, unpack it",
                         cause);
    return error_set(err, ERROR_DATASET, "the tar file is %s after byte %" PRIu64 "%s (%s)",
                     cut ? "cut off" : "damaged", walk->end, unpacked(walk), cause);
}

static int charge(struct walk *walk, uint64_t bytes, struct error *err)
{
    struct tar_context *context = walk->context;
    if (!walk->index->compressed)
        return 0;
    uint64_t limit = context->memory_limit;
    if (bytes > limit || atomic_fetch_add(&context->memory_used, bytes) > limit - bytes)
        return error_set(err, ERROR_DATASET,
                         "compressed shards cannot be read in place, and these unpack to more than "
                         "the %.0f MiB that may be held in memory; gunzip them",
                         in_mib(context->memory_limit));
    return 0;
}

static uint8_t *extend(struct tar_index *index, size_t bytes)
{
    if (index->capacity - index->size < bytes) {
        size_t capacity = 2 * (index->size + bytes);
        uint8_t *grown = realloc(index->data, capacity);
        if (!grown)
            return NULL;
        index->data = grown;
        index->capacity = capacity;
    }
    index->size += bytes;
    return index->data + index->size - bytes;
}

static int add_member(struct walk *walk, const char *name, uint64_t offset, uint64_t length,
                      struct error *err)
{
    struct record record = {offset, length, strlen(name) + 1,
                            walk->index->compressed || length <= TAR_SMALL_MEMBER};
    size_t content_size = record.has_content ? length : 0;
    uint8_t *at = extend(walk->index, sizeof(record) + record.name_size + content_size);
    if (!at)
        return error_no_memory(err);
    at = mempcpy(mempcpy(at, &record, sizeof(record)), name, record.name_size);
    for (size_t done = 0; done < content_size;) {
        la_ssize_t got = archive_read_data(walk->archive, at + done, content_size - done);
        if (got <= 0)
            return report_damage(walk, err);
        done += got;
    }
    return 0;
}

static int take_entry(struct walk *walk, struct archive_entry *entry, struct error *err)
{
    const char *name = archive_entry_pathname(entry) ?: archive_entry_pathname_utf8(entry) ?: "";
    uint64_t offset = archive_filter_bytes(walk->archive, 0), length = archive_entry_size(entry);
    uint64_t size = walk->index->status.st_size;
    if (archive_entry_sparse_count(entry) > 0)
        return error_set(err, ERROR_DATASET, "%s is stored sparse; pack it without --sparse", name);
    if (!walk->index->compressed && (offset > size || length > size - offset))
        return error_set(err, ERROR_DATASET,
                         "the tar file is cut off at byte %" PRIu64 ", inside %s, which should "
                         "end at byte %" PRIu64,
                         size, name, offset + length);
    bool regular = archive_entry_filetype(entry) == AE_IFREG && !archive_entry_hardlink(entry);
    if (charge(walk, offset - walk->end + length, err) < 0 ||
        (regular && add_member(walk, name, offset, length, err) < 0))
        return -1;
    walk->end = offset + length;
    return 0;
}

static int walk_entries(struct walk *walk, struct error *err)
{
    archive_read_support_format_tar(walk->archive);
    archive_read_support_filter_gzip(walk->archive);
    if (archive_read_open2(walk->archive, walk, NULL, read_more, skip, NULL) != ARCHIVE_OK)
        return report_damage(walk, err);
    walk->index->compressed = archive_filter_code(walk->archive, 0) != ARCHIVE_FILTER_NONE;
    /* A warning is about a name that the locale cannot spell. Its bytes are all that we need. */
    struct archive_entry *entry;
    for (int result; (result = archive_read_next_header(walk->archive, &entry)) != ARCHIVE_EOF;) {
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            return report_damage(walk, err);
        if (walk->context->progress->abandoned || walk->context->failed)
            return error_set(err, ERROR_DATASET, "the indexing was abandoned");
        if (take_entry(walk, entry, err) < 0)
            return -1;
    }
    /* libarchive does not mind a file that stops between two members. */
    if ((uint64_t)archive_filter_bytes(walk->archive, 0) <= round_up(walk->end, BLOCK))
        return error_set(err, ERROR_DATASET,
                         "the tar file is cut off after byte %" PRIu64 "%s: it has no end mark",
                         walk->end, unpacked(walk));
    return 0;
}

static int walk_file(struct tar_index *index, int fd, struct tar_context *context,
                     struct error *err)
{
    struct walk walk = {.index = index, .context = context, .fd = fd};
    if (!(walk.archive = archive_read_new()))
        return error_no_memory(err);
    int result = walk_entries(&walk, err);
    archive_read_free(walk.archive);
    context->tally->read++;
    return result;
}

static struct identity identify(const struct stat *status)
{
    return identity_of(status, IDENTITY_OFFSET, IDENTITY_VERSION);
}

static bool recall(struct tar_index *index, struct tar_context *context)
{
    struct index_find find;
    struct identity identity = identify(&index->status);
    if (!context->store || !index_store_find(context->store, identity, &find) ||
        find.size > index->status.st_size || !extend(index, find.size))
        return false;
    if (!index_store_read(context->store, identity, &find, index->data)) {
        index->size = 0;
        return false;
    }
    context->tally->recalled++;
    return true;
}

static int index_afresh(struct tar_index *index, int fd, struct tar_context *context,
                        struct error *err)
{
    /* From then on, any change to the file shows in its times. */
    int64_t unsettled = identity_unsettled_ns(&index->status, clock_ns(CLOCK_REALTIME));
    poll(NULL, 0, (int)divide_up(unsettled, 1000000));
    if (walk_file(index, fd, context, err) < 0)
        return -1;
    struct stat after;
    if (fstat(fd, &after) < 0)
        return error_from_errno(err, "cannot examine the file");
    struct identity identity = identify(&index->status);
    if (!identity_equal(identify(&after), identity))
        return error_set(err, ERROR_DATASET, "the file changed while it was being indexed");
    if (context->store && !index->compressed && index->size > 0 && index->size <= UINT32_MAX)
        index_store_keep(context->store, identity, index->data, index->size, 0);
    return 0;
}

int tar_index_load(struct tar_index *index, const struct root *root, const char *name,
                   struct tar_context *context, struct error *err)
{
    *index = (struct tar_index){0};
    AUTO_CLOSE int fd = root_open_file(root, name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &index->status) < 0)
        return root_error(err, "cannot open the shard");
    if (!S_ISREG(index->status.st_mode))
        return error_set(err, ERROR_DATASET, "not a regular file");
    if (index->status.st_size == 0)
        return error_set(err, ERROR_DATASET, "the file is empty");
    return recall(index, context) ? 0 : index_afresh(index, fd, context, err);
}

void tar_index_clear(struct tar_index *index)
{
    free(index->data);
    *index = (struct tar_index){0};
}

bool tar_index_next(const struct tar_index *index, size_t *cursor, struct tar_member *member)
{
    struct record record;
    if (index->size - *cursor < sizeof(record))
        return false;
    memcpy(&record, index->data + *cursor, sizeof(record));
    const uint8_t *name = index->data + *cursor + sizeof(record);
    uint64_t left = index->size - *cursor - sizeof(record);
    uint64_t content_size = record.has_content ? record.length : 0;
    if (record.name_size == 0 || record.name_size > left || name[record.name_size - 1] != 0 ||
        content_size > left - record.name_size)
        return false;
    *member = (struct tar_member){(const char *)name, record.offset, record.length,
                                  record.has_content ? name + record.name_size : NULL};
    *cursor += sizeof(record) + record.name_size + content_size;
    return true;
}
