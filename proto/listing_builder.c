#include "proto/listing_builder.h"

#include <endian.h>
#include <string.h>
#include <sys/mman.h>
#include <xxhash.h>

#define PIECE_BYTES MIB /* what moves into the memfd at a time */

/* In the order of the memfd. */
#define SECTIONS(builder)                                                                         \
    {                                                                                             \
        &(builder)->pending, &(builder)->labels, &(builder)->extents, &(builder)->members,        \
            &(builder)->stamps, &(builder)->files, &(builder)->classes, &(builder)->member_names, \
            &(builder)->text                                                                      \
    }

static bool failed(const struct listing_builder *builder)
{
    return builder->error.code != ERROR_NONE;
}

int listing_builder_check(const struct listing_builder *builder, struct error *err)
{
    if (!failed(builder))
        return 0;
    *err = builder->error;
    return -1;
}

/* Columns are mappings, which grow without a copy and can be given back piece by piece. */
static bool grow(struct column *column, size_t size)
{
    size_t capacity = round_up(2 * size, PIECE_BYTES);
    char *grown = column->data ? mremap(column->data, column->capacity, capacity, MREMAP_MAYMOVE)
                               : mmap(NULL, capacity, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (grown == MAP_FAILED)
        return false;
    column->data = grown;
    column->capacity = capacity;
    return true;
}

static void column_clear(struct column *column)
{
    if (column->data)
        munmap(column->data, column->capacity);
    *column = (struct column){0};
}

static void append(struct listing_builder *builder, struct column *column, const void *data,
                   size_t size)
{
    if (failed(builder) || size == 0)
        return;
    if (column->capacity - column->size < size && !grow(column, column->size + size)) {
        error_format(&builder->error, ERROR_MEMORY, 0, "out of memory for the dataset's listing");
        return;
    }
    memcpy(column->data + column->size, data, size);
    column->size += size;
}

static void write_out(struct listing_builder *builder, const void *data, size_t size)
{
    if (!failed(builder) && !builder->has_fd) {
        const struct listing_header room = {0};
        builder->fd = memfd_begin("stoker-listing", &builder->error);
        if ((builder->has_fd = builder->fd >= 0))
            memfd_append(builder->fd, &room, sizeof(room), &builder->error);
    }
    if (!failed(builder))
        memfd_append(builder->fd, data, size, &builder->error);
}

static void move_out(struct listing_builder *builder, struct column *column)
{
    for (size_t done = 0; done < column->size; done += PIECE_BYTES) {
        write_out(builder, column->data + done, MIN(PIECE_BYTES, column->size - done));
        madvise(column->data + done, PIECE_BYTES, MADV_DONTNEED);
    }
    column_clear(column);
}

static void add_name(struct listing_builder *builder, struct column *names, const char *folder,
                     const char *name)
{
    uint64_t offset = builder->text.size;
    append(builder, names, &offset, sizeof(offset));
    if (*folder) {
        append(builder, &builder->text, folder, strlen(folder));
        append(builder, &builder->text, "/", 1);
    }
    append(builder, &builder->text, name, strlen(name) + 1);
}

void listing_add_class(struct listing_builder *builder, const char *name)
{
    add_name(builder, &builder->classes, "", name);
}

void listing_add_member_name(struct listing_builder *builder, const char *name)
{
    add_name(builder, &builder->member_names, "", name);
}

uint64_t listing_add_file(struct listing_builder *builder, const char *folder, const char *name)
{
    uint64_t number = listing_file_count(builder);
    add_name(builder, &builder->files, folder, name);
    return number;
}

static void pad_stamps(struct listing_builder *builder, size_t size)
{
    const uint64_t none = 0;
    while (!failed(builder) && builder->stamps.size < size)
        append(builder, &builder->stamps, &none, sizeof(none));
}

void listing_stamp_file(struct listing_builder *builder, uint64_t stamp)
{
    pad_stamps(builder, builder->files.size - sizeof(stamp));
    append(builder, &builder->stamps, &stamp, sizeof(stamp));
}

uint64_t listing_add_memory(struct listing_builder *builder, const void *data, size_t size)
{
    if (builder->pending.size + size > PIECE_BYTES) {
        write_out(builder, builder->pending.data, builder->pending.size);
        builder->pending.size = 0;
    }
    if (size > PIECE_BYTES)
        write_out(builder, data, size);
    else
        append(builder, &builder->pending, data, size);
    builder->memory_size += size;
    return builder->memory_size - size;
}

void listing_add_sample(struct listing_builder *builder, int64_t label, const struct extent *extent)
{
    append(builder, &builder->labels, &label, sizeof(label));
    if (extent)
        append(builder, &builder->extents, extent, sizeof(*extent));
}

void listing_begin_members(struct listing_builder *builder)
{
    append(builder, &builder->members, &builder->memory_size, sizeof(builder->memory_size));
}

static void hash_number(XXH3_state_t *state, uint64_t number)
{
    number = htole64(number);
    XXH3_128bits_update(state, &number, sizeof(number));
}

static void hash_sample(XXH3_state_t *state, const struct listing *listing, uint64_t index)
{
    struct sample_source sample = listing_sample(listing, index);
    XXH3_128bits_update(state, sample.name, strlen(sample.name) + 1);
    hash_number(state, listing->labels[index]);
    if (sample.length == WHOLE_FILE)
        return;
    hash_number(state, sample.memory ? XXH3_64bits(sample.memory, sample.length) : sample.offset);
    hash_number(state, sample.length);
}

static int take_fingerprint(struct mapping mapping, struct listing_header *header,
                            struct error *err)
{
    struct listing listing;
    if (listing_view(&listing, mapping, err) < 0)
        return -1;
    XXH3_state_t *state = XXH3_createState();
    if (!state)
        return error_no_memory(err);
    XXH3_128bits_reset(state);
    for (uint64_t i = 0; i < header->samples; i++)
        hash_sample(state, &listing, i);
    XXH128_canonicalFromHash((XXH128_canonical_t *)header->fingerprint, XXH3_128bits_digest(state));
    XXH3_freeState(state);
    return 0;
}

static int write_header(int fd, const struct listing_header *header, struct error *err)
{
    if (lseek(fd, 0, SEEK_SET) < 0)
        return error_from_errno(err, "cannot fill shared memory");
    return memfd_append(fd, header, sizeof(*header), err);
}

static int finish(int fd, struct listing_header *header, struct error *err)
{
    if (write_header(fd, header, err) < 0)
        return -1;
    struct mapping mapping = {.size = lseek(fd, 0, SEEK_END)};
    mapping.data = mmap(NULL, mapping.size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (mapping.data == MAP_FAILED)
        return error_from_errno(err, "cannot map the dataset's listing");
    int result = take_fingerprint(mapping, header, err);
    mapping_clear(&mapping);
    return result ?: write_header(fd, header, err) ?: memfd_make_constant(fd, err);
}

int listing_seal(struct listing_builder *builder, struct error *err)
{
    static const uint8_t zeros[LISTING_SLACK + sizeof(uint64_t)];
    listing_add_memory(
        builder, zeros,
        builder->memory_size ? LISTING_SLACK + -builder->memory_size % sizeof(uint64_t) : 0);
    if (builder->stamps.size)
        pad_stamps(builder, builder->files.size);
    if (builder->text.size == 0)
        append(builder, &builder->text, "", 1);
    struct listing_header header = {.magic = LISTING_MAGIC,
                                    .memory_size = builder->memory_size,
                                    .samples = listing_sample_count(builder),
                                    .extents = builder->extents.size / sizeof(struct extent),
                                    .members = builder->members.size / sizeof(uint64_t),
                                    .member_names = builder->member_names.size / sizeof(uint64_t),
                                    .stamps = builder->stamps.size / sizeof(uint64_t),
                                    .files = listing_file_count(builder),
                                    .classes = builder->classes.size / sizeof(uint64_t),
                                    .text_size = builder->text.size};
    struct column *sections[] = SECTIONS(builder);
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        move_out(builder, sections[i]);
    if (listing_builder_check(builder, err) < 0 || finish(builder->fd, &header, err) < 0)
        return -1;
    builder->has_fd = false;
    return builder->fd;
}

void listing_builder_clear(struct listing_builder *builder)
{
    struct column *columns[] = SECTIONS(builder);
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        column_clear(columns[i]);
    if (builder->has_fd)
        close(builder->fd);
    *builder = (struct listing_builder){0};
}
