#include "proto/listing.h"

#include <endian.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

static bool header_fits(const struct listing_header *header, size_t size)
{
    /* No count is above the size, so the sum below cannot overflow. */
    if (header->magic != LISTING_MAGIC || header->samples > size || header->files > size ||
        header->classes > size || header->text_size > size || header->text_size == 0)
        return false;
    if (header->extents ? header->extents != header->samples : header->files != header->samples)
        return false;
    return size == sizeof(*header) + header->samples * sizeof(int64_t) +
                       header->extents * sizeof(struct extent) +
                       (header->files + header->classes) * sizeof(uint64_t) + header->text_size;
}

int listing_map(struct listing *listing, int fd, struct error *err)
{
    struct mapping mapping;
    if (memfd_map_constant(fd, &mapping, err) < 0)
        return -1;
    const struct listing_header *header = mapping.data;
    if (mapping.size < sizeof(*header) || !header_fits(header, mapping.size) ||
        header->samples == 0 || ((const char *)mapping.data)[mapping.size - 1] != 0) {
        mapping_clear(&mapping);
        return error_set(err, ERROR_PROTOCOL, "the dataset's listing is malformed");
    }
    listing->mapping = mapping;
    listing->header = *header;
    listing->labels = (const int64_t *)(header + 1);
    listing->extents = (const struct extent *)(listing->labels + header->samples);
    listing->names = (const uint64_t *)(listing->extents + header->extents);
    listing->text = (const char *)(listing->names + header->files + header->classes);
    return 0;
}

void listing_unmap(struct listing *listing)
{
    mapping_clear(&listing->mapping);
    *listing = (struct listing){0};
}

static const char *name_at(const struct listing *listing, uint64_t entry)
{
    uint64_t offset = listing->names[entry];
    return offset < listing->header.text_size ? listing->text + offset : "";
}

struct sample_source listing_sample(const struct listing *listing, uint64_t index)
{
    struct extent extent = {index, 0, WHOLE_FILE};
    if (listing->header.extents)
        extent = listing->extents[index];
    const char *name = extent.file < listing->header.files ? name_at(listing, extent.file) : "";
    return (struct sample_source){name, extent.offset, extent.length};
}

const char *listing_class(const struct listing *listing, uint64_t index)
{
    return name_at(listing, listing->header.files + index);
}

struct sample_path listing_path(const struct listing *listing, const char *root, uint64_t index)
{
    struct sample_path path;
    const char *name = listing_sample(listing, index).name;
    snprintf(path.text, sizeof(path.text), "%s%s%s", *name == '/' ? "" : root,
             *name == '/' || strcmp(root, "/") == 0 ? "" : "/", name);
    return path;
}

static void append(struct listing_builder *builder, struct column *column, const void *data,
                   size_t size)
{
    if (builder->out_of_memory)
        return;
    if (column->capacity - column->size < size) {
        size_t capacity = 2 * (column->size + size);
        char *grown = realloc(column->data, capacity);
        if (!grown) {
            builder->out_of_memory = true;
            return;
        }
        column->data = grown;
        column->capacity = capacity;
    }
    memcpy(column->data + column->size, data, size);
    column->size += size;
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

uint64_t listing_add_file(struct listing_builder *builder, const char *folder, const char *name)
{
    uint64_t number = builder->files.size / sizeof(uint64_t);
    add_name(builder, &builder->files, folder, name);
    return number;
}

void listing_add_sample(struct listing_builder *builder, int64_t label, const struct extent *extent)
{
    append(builder, &builder->labels, &label, sizeof(label));
    if (extent)
        append(builder, &builder->extents, extent, sizeof(*extent));
}

static void hash_number(XXH3_state_t *state, uint64_t number)
{
    number = htole64(number);
    XXH3_128bits_update(state, &number, sizeof(number));
}

static int take_fingerprint(struct listing *listing, struct error *err)
{
    XXH3_state_t *state = XXH3_createState();
    if (!state)
        return error_no_memory(err);
    XXH3_128bits_reset(state);
    for (uint64_t i = 0; i < listing->header.samples; i++) {
        struct sample_source sample = listing_sample(listing, i);
        XXH3_128bits_update(state, sample.name, strlen(sample.name) + 1);
        hash_number(state, listing->labels[i]);
        if (listing->header.extents) {
            hash_number(state, sample.offset);
            hash_number(state, sample.length);
        }
    }
    XXH128_canonicalFromHash((XXH128_canonical_t *)listing->header.fingerprint,
                             XXH3_128bits_digest(state));
    XXH3_freeState(state);
    return 0;
}

int listing_seal(const struct listing_builder *builder, struct error *err)
{
    if (builder->out_of_memory)
        return error_set(err, ERROR_MEMORY, "out of memory for the dataset's listing");
    struct listing view = {
        .header = {.magic = LISTING_MAGIC,
                   .samples = builder->labels.size / sizeof(int64_t),
                   .extents = builder->extents.size / sizeof(struct extent),
                   .files = builder->files.size / sizeof(uint64_t),
                   .classes = builder->classes.size / sizeof(uint64_t),
                   .text_size = builder->text.size},
        .labels = (const int64_t *)builder->labels.data,
        .extents = (const struct extent *)builder->extents.data,
        .names = (const uint64_t *)builder->files.data,
        .text = builder->text.data,
    };
    if (take_fingerprint(&view, err) < 0)
        return -1;
    const struct iovec parts[] = {
        {&view.header, sizeof(view.header)},
        {builder->labels.data, builder->labels.size},
        {builder->extents.data, builder->extents.size},
        {builder->files.data, builder->files.size},
        {builder->classes.data, builder->classes.size},
        {builder->text.data, builder->text.size},
    };
    return memfd_new_constant("stoker-listing", parts, COUNT_OF(parts), err);
}

void listing_builder_clear(struct listing_builder *builder)
{
    free(builder->labels.data);
    free(builder->extents.data);
    free(builder->files.data);
    free(builder->classes.data);
    free(builder->text.data);
    *builder = (struct listing_builder){0};
}
