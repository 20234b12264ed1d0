/* Datasets made of other datasets' samples. */
#include <inttypes.h>
#include <string.h>

#include "client/lib/dataset.h"
#include "client/lib/report.h"

#define LOOKAHEAD 16

/* Copies samples of one listing into a builder. */
struct copier {
    struct listing_builder *builder;
    const struct listing *from;
    const char *folder; /* goes in front of relative names */
    /* Only for a builder with extents: one more than where each file, and each sample in memory,
     * has been put, so that none is copied twice. */
    uint64_t *files, *samples;
};

#define AUTO_COPIER __attribute__((cleanup(copier_clear)))

static void copier_clear(struct copier *copier)
{
    free(copier->files);
    free(copier->samples);
}

static int copier_use_extents(struct copier *copier, struct error *err)
{
    const struct listing_header *header = &copier->from->header;
    copier->files = calloc(header->files + 1, sizeof(uint64_t));
    copier->samples = calloc(header->memory_size ? header->samples : 1, sizeof(uint64_t));
    return copier->files && copier->samples ? 0 : error_no_memory(err);
}

static uint64_t copy_file(struct copier *copier, const struct sample_source *source)
{
    const char *folder = *source->name == '/' ? "" : copier->folder;
    uint64_t file = listing_add_file(copier->builder, folder, source->name);
    if (source->stamp)
        listing_stamp_file(copier->builder, source->stamp);
    return file;
}

static void copy_sample(struct copier *copier, uint64_t index, int64_t label)
{
    struct sample_source source = listing_sample(copier->from, index);
    struct extent extent = listing_extent(copier->from, index);
    if (!copier->files) {
        copy_file(copier, &source);
    } else if (source.memory) {
        uint64_t *place = &copier->samples[copier->from->header.memory_size ? index : 0];
        *place = *place ?: 1 + listing_add_memory(copier->builder, source.memory, source.length);
        extent.offset = *place - 1;
    } else {
        uint64_t *place = &copier->files[MIN(extent.file, copier->from->header.files)];
        *place = *place ?: 1 + copy_file(copier, &source);
        extent.file = *place - 1;
    }
    listing_add_sample(copier->builder, label, copier->files ? &extent : NULL);
}

/* A shuffled selection misses the caches at every step. Asks for the entries of a later sample, and
 * for the name of one in between, whose entry has arrived by now. */
static inline __attribute__((always_inline)) void fetch_ahead(const struct listing *from,
                                                              uint64_t far, uint64_t near)
{
    if (MAX(far, near) >= from->header.samples)
        return;
    __builtin_prefetch(&from->labels[far]);
    if (from->header.extents) {
        __builtin_prefetch(&from->extents[far]);
    } else {
        __builtin_prefetch(&from->names[far]);
        __builtin_prefetch(listing_sample(from, near).name);
    }
}

static int copy_selection(struct listing_builder *builder, const struct listing *from,
                          const int64_t *indices, const int64_t *labels, size_t count,
                          struct error *err)
{
    AUTO_COPIER struct copier copier = {.builder = builder, .from = from, .folder = ""};
    if (from->header.extents && copier_use_extents(&copier, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        int64_t index = indices ? indices[i] : (int64_t)i;
        if ((uint64_t)index >= from->header.samples)
            return error_set(err, ERROR_ARGUMENT,
                             "index %" PRId64 " is outside the dataset's %" PRIu64 " samples",
                             index, from->header.samples);
        if (indices && i + LOOKAHEAD < count)
            fetch_ahead(from, indices[i + LOOKAHEAD], indices[i + LOOKAHEAD / 2]);
        copy_sample(&copier, index, labels ? labels[i] : from->labels[index]);
    }
    return 0;
}

stoker_status stoker_dataset_select(const stoker_dataset *dataset, const int64_t *indices,
                                    const int64_t *labels, size_t count, stoker_dataset **result)
{
    struct error err;
    AUTO_BUILDER struct listing_builder builder = {0};
    if (dataset_require_listed(dataset, &err) < 0 ||
        copy_selection(&builder, &dataset->listing, indices, labels, count, &err) < 0 ||
        dataset_from_builder(dataset->root, &builder, result, &err) < 0)
        return report(&err);
    return STOKER_OK;
}

/* Shortens `common` to the deepest folder that also holds `other`. The top folder is "". */
static void narrow(char *common, const char *other)
{
    size_t same = 0;
    while (common[same] && common[same] == other[same])
        same++;
    while ((common[same] && common[same] != '/') || (other[same] && other[same] != '/'))
        same--;
    common[same] = 0;
}

/* Names stay relative, so that copies of the parts give the same fingerprint. */
static void find_common_root(char common[PATH_MAX], const stoker_dataset *const *parts,
                             size_t count)
{
    bool found = false;
    *common = 0;
    for (size_t i = 0; i < count; i++) {
        if (parts[i]->listing.header.files == 0)
            continue;
        if (!found)
            memcpy(common, parts[i]->root, PATH_MAX);
        found = true;
        narrow(common, parts[i]->root);
    }
    if (!*common)
        memcpy(common, "/", 2);
}

static int copy_part(struct listing_builder *builder, const stoker_dataset *part, const char *root,
                     bool extents, struct error *err)
{
    if (dataset_require_listed(part, err) < 0)
        return -1;
    const char *rest = part->listing.header.files ? part->root + strlen(root) : "";
    AUTO_COPIER struct copier copier = {
        .builder = builder, .from = &part->listing, .folder = rest + strspn(rest, "/")};
    if (extents && copier_use_extents(&copier, err) < 0)
        return -1;
    for (uint64_t i = 0; i < part->listing.header.samples; i++)
        copy_sample(&copier, i, part->listing.labels[i]);
    return 0;
}

stoker_status stoker_dataset_concatenate(const stoker_dataset *const *parts, size_t count,
                                         stoker_dataset **result)
{
    struct error err;
    char root[PATH_MAX];
    AUTO_BUILDER struct listing_builder builder = {0};
    bool extents = false;
    for (size_t i = 0; i < count; i++)
        extents |= parts[i]->listing.header.extents > 0;
    find_common_root(root, parts, count);
    for (size_t i = 0; i < count; i++)
        if (copy_part(&builder, parts[i], root, extents, &err) < 0)
            return report(&err);
    return dataset_from_builder(root, &builder, result, &err) < 0 ? report(&err) : STOKER_OK;
}
