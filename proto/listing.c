#include "proto/listing.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

static bool header_fits(const struct listing_header *header, size_t size)
{
    /* No count is above the size, so the sum below cannot overflow. */
    if (header->magic != LISTING_MAGIC || header->samples > size || header->files > size ||
        header->classes > size || header->text_size > size || header->text_size == 0 ||
        header->member_names > size || header->memory_size > size ||
        header->memory_size % sizeof(uint64_t) != 0)
        return false;
    if (header->extents ? header->extents != header->samples : header->files != header->samples)
        return false;
    if ((header->stamps && header->stamps != header->files) ||
        (header->members && header->members != header->samples))
        return false;
    uint64_t words = header->samples + header->members + header->stamps + header->files +
                     header->classes + header->member_names;
    return size == sizeof(*header) + header->memory_size + words * sizeof(uint64_t) +
                       header->extents * sizeof(struct extent) + header->text_size;
}

int listing_view(struct listing *listing, struct mapping mapping, struct error *err)
{
    const struct listing_header *header = mapping.data;
    if (mapping.size < sizeof(*header) || !header_fits(header, mapping.size) ||
        header->samples == 0 || ((const char *)mapping.data)[mapping.size - 1] != 0)
        return error_set(err, ERROR_PROTOCOL, "the dataset's listing is malformed");
    listing->mapping = mapping;
    listing->header = *header;
    listing->memory = (const uint8_t *)(header + 1);
    listing->labels = (const int64_t *)(listing->memory + header->memory_size);
    listing->extents = (const struct extent *)(listing->labels + header->samples);
    listing->members = (const uint64_t *)(listing->extents + header->extents);
    listing->stamps = listing->members + header->members;
    listing->names = listing->stamps + header->stamps;
    listing->text =
        (const char *)(listing->names + header->files + header->classes + header->member_names);
    return 0;
}

int listing_map(struct listing *listing, int fd, struct error *err)
{
    struct mapping mapping;
    if (memfd_map_constant(fd, &mapping, err) < 0)
        return -1;
    if (listing_view(listing, mapping, err) == 0)
        return 0;
    mapping_clear(&mapping);
    return -1;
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

static bool in_memory(const struct listing *listing, uint64_t offset, uint64_t length)
{
    uint64_t size = MIN(listing->header.memory_size,
                        listing->mapping.size -
                            MIN(listing->mapping.size, sizeof(listing->header) + LISTING_SLACK));
    return offset <= size && length <= size - offset;
}

struct extent listing_extent(const struct listing *listing, uint64_t index)
{
    return listing->header.extents ? listing->extents[index]
                                   : (struct extent){index, 0, WHOLE_FILE};
}

struct sample_source listing_sample(const struct listing *listing, uint64_t index)
{
    const struct listing_header *header = &listing->header;
    struct extent extent = listing_extent(listing, index);
    struct sample_source source = {.name = "", .offset = extent.offset, .length = extent.length};
    if (extent.file < header->files) {
        source.name = name_at(listing, extent.file);
        source.stamp = header->stamps ? listing->stamps[extent.file] : 0;
    } else if (extent.file == IN_MEMORY && in_memory(listing, extent.offset, extent.length)) {
        source.memory = listing->memory + extent.offset;
    }
    return source;
}

const char *listing_class(const struct listing *listing, uint64_t index)
{
    return name_at(listing, listing->header.files + index);
}

const char *listing_member_name(const struct listing *listing, uint64_t number)
{
    return name_at(listing, listing->header.files + listing->header.classes + number);
}

bool listing_member(const struct listing *listing, uint64_t index, uint64_t number,
                    struct sample_source *source)
{
    struct member member = {.last = listing->header.members == 0};
    for (uint64_t at = member.last ? 0 : listing->members[index];
         !member.last && in_memory(listing, at, sizeof(member));) {
        memcpy(&member, listing->memory + at, sizeof(member));
        at += sizeof(member);
        bool follows = member.offset == IN_MEMORY;
        if (member.name == number) {
            *source = listing_sample(listing, index);
            source->offset = member.offset;
            source->length = member.length;
            source->memory = follows ? listing->memory + at : NULL;
            return !follows || in_memory(listing, at, member.length);
        }
        at += follows ? member.length : 0;
    }
    return false;
}

uint64_t listing_stamp(const struct stat *status)
{
    const int64_t facts[] = {status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec,
                             status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
    return XXH3_64bits(facts, sizeof(facts)) | 1;
}

int listing_check_stamp(const struct sample_source *source, const struct stat *status,
                        struct error *err)
{
    if (source->stamp && source->stamp != listing_stamp(status))
        return error_set(err, ERROR_SAMPLE,
                         "the file has changed since it was indexed; make the dataset again");
    return 0;
}

const char *path_join(struct sample_path *path, const char *root, const char *name)
{
    bool absolute = *name == '/', bare = absolute || !*name || strcmp(root, "/") == 0;
    snprintf(path->text, sizeof(path->text), "%s%s%s", absolute ? "" : root, bare ? "" : "/", name);
    return path->text;
}

struct sample_path listing_path(const struct listing *listing, const char *root, uint64_t index)
{
    struct sample_path path;
    struct sample_source source = listing_sample(listing, index);
    if (source.memory) {
        snprintf(path.text, sizeof(path.text), "<image %" PRIu64 " in memory>", index);
        return path;
    }
    size_t length = strlen(path_join(&path, root, source.name));
    if (source.length != WHOLE_FILE)
        snprintf(path.text + length, sizeof(path.text) - length, "@%" PRIu64, source.offset);
    return path;
}
