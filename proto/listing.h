/* A dataset's list of samples, as it travels in a sealed memfd. A sample is a range of a file, or
 * of the listing's own memory.
 *
 * The memfd holds, back to back and in the machine's byte order:
 *
 *   struct listing_header
 *   uint8           memory[memory_size]      images and members; then zeros, up to a multiple of 8
 *   int64           labels[samples]
 *   struct extent   extents[extents]         none, if sample i is all of file i
 *   uint64          members[members]         none, or where in the memory each sample's begin
 *   uint64          stamps[stamps]           none, or one for each file
 *   uint64          names[files + classes + member_names]   offsets into the text
 *   char            text[text_size]          names, each ended by a NUL
 *
 * A file's name is relative to the dataset's root, or absolute. */
#pragma once

#include <sys/stat.h>

#include "proto/memfd.h"

#define LISTING_MAGIC 0x324c4b5453ULL /* "STKL2" */
#define WHOLE_FILE UINT64_MAX         /* as a length */
#define IN_MEMORY UINT64_MAX          /* as a file */
#define LISTING_SLACK 64              /* readable bytes after whatever lies in the memory */

struct listing_header {
    uint64_t magic;
    uint64_t memory_size, samples, extents, members, stamps, files, classes, member_names,
        text_size;
    uint8_t fingerprint[16]; /* XXH3-128, big-endian, as docs/determinism.md defines it */
};

struct extent {
    uint64_t file, offset, length;
};

/* Something else that belongs to a sample, such as its caption: a range of the sample's file. A
 * sample's members lie back to back, unaligned. */
struct member {
    uint64_t offset; /* or IN_MEMORY, and the bytes follow */
    uint32_t length;
    uint16_t name; /* among the member names */
    uint16_t last;
};

/* Immutable, so any thread may read it. */
struct listing {
    struct mapping mapping;
    struct listing_header header;
    const uint8_t *memory;
    const int64_t *labels;
    const struct extent *extents;
    const uint64_t *members, *stamps, *names;
    const char *text;
};

struct sample_source {
    const char *name;
    uint64_t offset, length; /* the length may be WHOLE_FILE */
    uint64_t stamp;        /* if not 0, the range holds only in a file with this listing_stamp() */
    const uint8_t *memory; /* if not NULL, the sample's bytes: there is no file, and no name */
};

/* Takes constant time: entries are checked when they are used. */
int listing_map(struct listing *listing, int fd, struct error *err);
/* The same for bytes that are mapped already. They stay the caller's. */
int listing_view(struct listing *listing, struct mapping mapping, struct error *err);
void listing_unmap(struct listing *listing);

struct extent listing_extent(const struct listing *listing, uint64_t index);
/* An entry that points outside the listing has the name "" and no memory. */
struct sample_source listing_sample(const struct listing *listing, uint64_t index);
const char *listing_class(const struct listing *listing, uint64_t index);
const char *listing_member_name(const struct listing *listing, uint64_t number);
/* False if the sample has no member with the name of that number. */
bool listing_member(const struct listing *listing, uint64_t index, uint64_t number,
                    struct sample_source *source);

/* Changes when the file is written or replaced, and is never 0. It leaves out the device and the
 * inode, which differ between the machines that mount one file, and on FUSE from time to time. */
uint64_t listing_stamp(const struct stat *status);
/* Fails with ERROR_SAMPLE if the source has a stamp, and the file another. */
int listing_check_stamp(const struct sample_source *source, const struct stat *status,
                        struct error *err);

/* Where a sample is, for messages. */
struct sample_path {
    char text[2 * PATH_MAX];
};

/* A name that is absolute stands alone, and "" is the root itself. Returns the text. */
const char *path_join(struct sample_path *path, const char *root, const char *name);

struct sample_path listing_path(const struct listing *listing, const char *root, uint64_t index);
