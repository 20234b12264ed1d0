/* Shards in each of tar's formats, what is stored of them, and listings of every shape. */
#include <archive.h>
#include <archive_entry.h>
#include <string.h>

#include "daemon/dataset/tar.h"
#include "proto/listing_builder.h"
#include "tests/fuzz/datasets.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/support.h"

static void add_member(struct archive *archive, const char *name, const char *content)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_filetype(entry, *content ? AE_IFREG : AE_IFDIR);
    archive_entry_set_size(entry, (la_int64_t)strlen(content));
    require(archive_write_header(archive, entry) == ARCHIVE_OK, name);
    archive_write_data(archive, content, strlen(content));
    archive_entry_free(entry);
}

static void write_stored(const void *shard, size_t size, uint8_t choices)
{
    static struct scan_progress progress;
    static const struct root root = {.fd = AT_FDCWD};
    struct tar_index index;
    struct error err;
    struct tar_context context = {.tally = &(struct shard_tally){0}, .progress = &progress};
    require(tar_index_load(&index, &root, put_file("shard", shard, size), &context, &err) == 0,
            err.message);
    seed_begin();
    SEED_BYTES(FORM_STORED_SHARD + FORMS * choices);
    seed_append(index.data, index.size);
    tar_index_clear(&index);
}

static void write_shard(int format, bool compressed, uint8_t choices)
{
    static uint8_t shard[16 * KIB];
    char name[128];
    size_t size;
    struct archive *archive = archive_write_new();
    archive_write_set_format(archive, format);
    archive_write_set_bytes_per_block(archive, 0);
    if (compressed)
        archive_write_add_filter_gzip(archive);
    archive_write_open_memory(archive, shard, sizeof(shard), &size);
    add_member(archive, "a.jpg", "more than the bytes of a small member");
    add_member(archive, "a.cls", "12\n");
    add_member(archive, choices % 2 ? "a.mask.png" : "folder", choices % 2 ? "mask" : "");
    snprintf(name, sizeof(name), "%0*d/b.PNG", choices % 2 ? 110 : 1, 0);
    add_member(archive, name, "image");
    memcpy(strchr(name, '.'), ".cls", sizeof(".cls"));
    add_member(archive, name, "-3");
    archive_write_free(archive);
    seed_begin();
    SEED_BYTES(FORM_SHARD + FORMS * choices);
    seed_append(shard, size);
    if (!compressed)
        write_stored(shard, size, choices);
}

static void write_listing(bool extents, bool stamps, bool members)
{
    AUTO_BUILDER struct listing_builder builder = {0};
    listing_add_class(&builder, "cat");
    if (members)
        listing_add_member_name(&builder, "txt");
    for (int i = 0; i < 3; i++) {
        struct extent extent = {listing_add_file(&builder, i ? "cat" : "", "a.jpg"), i, 9};
        if (stamps)
            listing_stamp_file(&builder, 1);
        if (extents && i == 1)
            extent = (struct extent){IN_MEMORY, listing_add_memory(&builder, "image", 5), 5};
        if (members) {
            listing_begin_members(&builder);
            listing_add_memory(&builder, &(struct member){i ? IN_MEMORY : 0, 4, 0, true},
                               sizeof(struct member));
            listing_add_memory(&builder, "text", 4);
        }
        listing_add_sample(&builder, i, extents ? &extent : NULL);
    }
    struct error err;
    struct mapping mapping;
    AUTO_CLOSE int fd = listing_seal(&builder, &err);
    require(fd >= 0 && memfd_map_constant(fd, &mapping, &err) == 0, err.message);
    seed_begin();
    SEED_BYTES(FORM_LISTING);
    seed_append(mapping.data, mapping.size);
    mapping_clear(&mapping);
}

void write_seeds(void)
{
    static const int formats[] = {ARCHIVE_FORMAT_TAR_USTAR, ARCHIVE_FORMAT_TAR_GNUTAR,
                                  ARCHIVE_FORMAT_TAR_PAX_RESTRICTED};
    for (int i = 0; i < 8; i++) {
        write_shard(formats[i % 3], i >= 6, i);
        write_listing(i & 1, i & 2, i & 4);
    }
}
