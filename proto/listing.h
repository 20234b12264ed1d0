/* A dataset's list of samples, as it travels in a sealed memfd. A sample is a range of a file.
 *
 * The memfd holds, back to back and in the machine's byte order:
 *
 *   struct listing_header
 *   int64           labels[samples]
 *   struct extent   extents[extents]         none, if sample i is all of file i
 *   uint64          names[files + classes]   offsets into the text
 *   char            text[text_size]          names, each ended by a NUL
 *
 * A file's name is relative to the dataset's root, or absolute. */
#pragma once

#include "proto/memfd.h"

#define LISTING_MAGIC 0x314c4b5453ULL /* "STKL1" */
#define WHOLE_FILE UINT64_MAX

struct listing_header {
    uint64_t magic;
    uint64_t samples, extents, files, classes, text_size;
    uint8_t fingerprint[16]; /* XXH3-128, big-endian, as docs/determinism.md defines it */
};

struct extent {
    uint64_t file, offset, length;
};

/* Immutable, so any thread may read it. */
struct listing {
    struct mapping mapping;
    struct listing_header header;
    const int64_t *labels;
    const struct extent *extents;
    const uint64_t *names;
    const char *text;
};

struct sample_source {
    const char *name;
    uint64_t offset, length; /* the length may be WHOLE_FILE */
};

/* Takes constant time: entries are checked when they are used. */
int listing_map(struct listing *listing, int fd, struct error *err);
void listing_unmap(struct listing *listing);

/* An entry that points outside the listing has the name "". */
struct sample_source listing_sample(const struct listing *listing, uint64_t index);
const char *listing_class(const struct listing *listing, uint64_t index);

/* Where a sample is, for messages. */
struct sample_path {
    char text[2 * PATH_MAX];
};

struct sample_path listing_path(const struct listing *listing, const char *root, uint64_t index);

struct column {
    char *data;
    size_t size, capacity;
};

/* Zeroed, it is empty. Running out of memory is remembered, and reported by listing_seal(). */
struct listing_builder {
    struct column labels, extents, files, classes, text;
    bool out_of_memory;
};

void listing_add_class(struct listing_builder *builder, const char *name);
/* Adds the file `folder`/`name`, or `name` if the folder is "", and returns its number. */
uint64_t listing_add_file(struct listing_builder *builder, const char *folder, const char *name);
/* Give an extent for every sample, or NULL for every sample and one file for each. */
void listing_add_sample(struct listing_builder *builder, int64_t label,
                        const struct extent *extent);

/* Returns the memfd. */
int listing_seal(const struct listing_builder *builder, struct error *err);
void listing_builder_clear(struct listing_builder *builder);

#define AUTO_BUILDER __attribute__((cleanup(listing_builder_clear)))
