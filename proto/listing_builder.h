/* Makes a listing. At no time does it hold much more than one copy of it. */
#pragma once

#include "proto/listing.h"

struct column {
    char *data;
    size_t size, capacity;
};

/* Zeroed, it is empty. A failure is remembered, and reported by listing_seal(). */
struct listing_builder {
    struct column labels, extents, members, stamps, files, classes, member_names, text;
    struct column pending; /* the end of the memory section; the rest is in the memfd already */
    uint64_t memory_size;
    int fd;
    bool has_fd;
    struct error error;
};

static inline uint64_t listing_file_count(const struct listing_builder *builder)
{
    return builder->files.size / sizeof(uint64_t);
}

static inline uint64_t listing_sample_count(const struct listing_builder *builder)
{
    return builder->labels.size / sizeof(int64_t);
}

void listing_add_class(struct listing_builder *builder, const char *name);
void listing_add_member_name(struct listing_builder *builder, const char *name);
/* Adds the file `folder`/`name`, or `name` if the folder is "", and returns its number. */
uint64_t listing_add_file(struct listing_builder *builder, const char *folder, const char *name);
/* Gives a stamp to the file that was added last. */
void listing_stamp_file(struct listing_builder *builder, uint64_t stamp);
/* Appends to the memory section, and returns the offset there. */
uint64_t listing_add_memory(struct listing_builder *builder, const void *data, size_t size);
/* Give an extent for every sample, or NULL for every sample and one file for each. */
void listing_add_sample(struct listing_builder *builder, int64_t label,
                        const struct extent *extent);
/* For every sample or for none: says that what is added to the memory next is its members. */
void listing_begin_members(struct listing_builder *builder);

int listing_builder_check(const struct listing_builder *builder, struct error *err);

/* Returns the memfd. The builder can only be cleared afterwards. */
int listing_seal(struct listing_builder *builder, struct error *err);
void listing_builder_clear(struct listing_builder *builder);

#define AUTO_BUILDER __attribute__((cleanup(listing_builder_clear)))
