/* Fuzzes listings, tar shards, and the listings of shards that come back from the index store.
 * Whatever is accepted is used in every way, and a shard must list the same from the store. */
#include <sys/stat.h>

#include "client/lib/dataset.h"
#include "daemon/dataset/shards.h"
#include "tests/fuzz/datasets.h"
#include "tests/fuzz/support.h"

#define BLOCK 512

/* In place of the index store, which has a fuzzer of its own, and of the wait for a new file. */
static struct iovec stored;

#pragma GCC diagnostic ignored "-Wunused-parameter"

WRAP(bool, index_store_find,
     (struct index_store * store, struct identity identity, struct index_find *find))
{
    find->size = stored.iov_len;
    return stored.iov_len > 0;
}

WRAP(bool, index_store_read,
     (struct index_store * store, struct identity identity, const struct index_find *find,
      void *content))
{
    memcpy(content, stored.iov_base, stored.iov_len);
    return true;
}

WRAP(bool, index_store_keep,
     (struct index_store * store, struct identity identity, const void *content, uint32_t size,
      uint64_t to_come))
{
    free(stored.iov_base);
    stored = (struct iovec){memcpy(malloc(size + 1), content, size), size};
    return true;
}

WRAP(int64_t, identity_unsettled_ns, (const struct stat *status, int64_t now))
{
    return 0;
}

static void require_inside(struct mapping all, const void *data, uint64_t size)
{
    uintptr_t offset = (uintptr_t)data - (uintptr_t)all.data;
    require(offset <= all.size && size <= all.size - offset, "bytes lie outside the listing");
}

static void check_text(const struct listing *listing, const char *text)
{
    if (*text)
        require_inside(listing->mapping, text, strlen(text) + 1);
}

/* No file is opened, since the names could be any. */
static void read_listing(const struct listing *listing)
{
    const struct listing_header *header = &listing->header;
    for (uint64_t i = 0; i < header->classes; i++)
        check_text(listing, listing_class(listing, i));
    for (uint64_t i = 0; i < header->member_names; i++)
        check_text(listing, listing_member_name(listing, i));
    for (uint64_t i = 0; i < header->samples; i++) {
        struct sample_source source = listing_sample(listing, i);
        check_text(listing, source.name);
        require(*listing_path(listing, "/data", i).text, "a sample has no path");
        if (source.memory)
            require_inside(listing->mapping, source.memory, source.length + LISTING_SLACK);
        for (uint64_t k = 0; k < MIN(header->member_names, 8); k++)
            if (listing_member(listing, i, k, &source) && source.memory)
                require_inside(listing->mapping, source.memory, source.length);
    }
}

static void derive(const stoker_dataset *dataset)
{
    int64_t last = (int64_t)stoker_dataset_size(dataset) - 1;
    stoker_dataset *selected = NULL, *joined = NULL;
    if (stoker_dataset_select(dataset, (int64_t[]){last, 0, last}, NULL, 3, &selected) == 0 &&
        stoker_dataset_concatenate((const stoker_dataset *[]){selected, dataset}, 2, &joined) ==
            0) {
        read_listing(&joined->listing);
        require(strcmp(stoker_dataset_name(joined, 0), stoker_dataset_name(dataset, last)) == 0 &&
                    stoker_dataset_labels(joined)[0] == stoker_dataset_labels(dataset)[last],
                "a selected sample is another");
    }
    stoker_dataset_free(joined);
    stoker_dataset_free(selected);
}

static bool load_listing(const void *data, size_t size)
{
    stoker_dataset *dataset;
    if (stoker_dataset_load(scratch_folder(), data, size, &dataset) != STOKER_OK)
        return false;
    read_listing(&dataset->listing);
    derive(dataset);
    stoker_dataset_free(dataset);
    return true;
}

/* Nothing is mapped if the shard is refused. */
static struct mapping list_shard(unsigned choices)
{
    static struct index_store store;
    static struct scan_progress progress;
    struct stat status;
    require(stat(scratch_folder(), &status) == 0, "the folder has gone");
    Pb__Root root = PB__ROOT__INIT;
    root.path = wire_text(scratch_folder());
    root.device = status.st_dev;
    root.inode = status.st_ino;
    Pb__ListShards request = PB__LIST_SHARDS__INIT;
    request.root = &root;
    request.shards = (ProtobufCBinaryData){sizeof("shard"), (uint8_t *)"shard"};
    request.image = wire_text(choices & 1 ? "png;jpg" : "");
    request.label = wire_text(choices & 2 ? "cls" : "");
    request.unlabelled = choices & 4;
    struct shard_tally tally = {0};
    struct tar_context context = {
        .store = &store, .tally = &tally, .progress = &progress, .memory_limit = MIB};
    struct error warning = {0}, err = {0};
    struct mapping mapping = {0};
    struct root opened;
    root_init(&opened, (struct permit){0});
    AUTO_CLOSE int fd = shards_list(&request, &opened, &context, &warning, &err);
    root_close(&opened);
    if (succeeded(fd, &err))
        require(memfd_map_constant(fd, &mapping, &err) == 0 &&
                    load_listing(mapping.data, mapping.size),
                "a shard's listing is malformed");
    return mapping;
}

/* Or hardly any change to a header would get past libarchive. */
static void mend_checksums(uint8_t *data, size_t size)
{
    for (uint8_t *block = data; block + BLOCK <= data + size; block += BLOCK) {
        if (memcmp(block + 257, "ustar", 5) != 0)
            continue;
        unsigned sum = 0;
        memset(block + 148, ' ', 8);
        for (int i = 0; i < BLOCK; i++)
            sum += block[i];
        snprintf((char *)block + 148, 7, "%06o", sum);
    }
}

static void walk_shard(const struct input *input, unsigned choices)
{
    size_t size = bytes_left(input);
    AUTO_FREE uint8_t *file = memcpy(malloc(size + 1), input->next, size);
    mend_checksums(file, size);
    put_file("shard", file, size);
    struct mapping walked = list_shard(choices), recalled = list_shard(choices);
    require(walked.size == recalled.size &&
                (!walked.size || memcmp(walked.data, recalled.data, walked.size) == 0),
            "the stored listing differs");
    mapping_clear(&walked);
    mapping_clear(&recalled);
}

static void recall_shard(const struct input *input, unsigned choices)
{
    put_file("shard", input->next, bytes_left(input));
    fake_index_store_keep(NULL, (struct identity){0}, input->next, bytes_left(input), 0);
    struct mapping recalled = list_shard(choices);
    mapping_clear(&recalled);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, data + size};
    unsigned code = take(&input, 1);
    int descriptors = count_descriptors();
    stored.iov_len = 0;
    if (code % FORMS == FORM_LISTING)
        load_listing(input.next, bytes_left(&input));
    else if (code % FORMS == FORM_SHARD)
        walk_shard(&input, code / FORMS);
    else
        recall_shard(&input, code / FORMS);
    require(count_descriptors() == descriptors, "a descriptor was left open");
    return 0;
}
