#include "daemon/dataset/shards.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "daemon/system/thread.h"
#include "proto/listing_builder.h"

#define MAX_MEMBER_NAMES 256 /* in a whole dataset */
#define SHARDS_AT_ONCE 8     /* walking a tar file is a chain of small reads, bound by latency */
#define IMAGE_EXTENSIONS "jpg;jpeg;png;webp;bmp;gif;tif;tiff;ppm;pgm;pbm;img;image"
#define KEY_NAME "__key__"
#define DEFAULT_LABEL "cls"
#define SORT_ADVICE "a sample's members must be neighbours, as with tar --sort=name"

/* The members of one sample. Names point into the tar file's index. */
struct group {
    size_t key_length, count;
    struct tar_member members[MAX_MEMBER_NAMES];
};

struct scan {
    struct root *root;
    char image[NAME_MAX], label[NAME_MAX]; /* "" for any image, and for no label */
    bool label_optional;
    struct tar_context *context;
    struct listing_builder builder;
    char names[MAX_MEMBER_NAMES][NAME_MAX];
    size_t name_count;
    uint64_t labelled, passed_over;
    char first_passed_over[PATH_MAX];
    struct group group;
};

struct shard {
    struct scan *scan;
    const char *name;
    struct tar_index index;
    uint64_t file; /* in the listing, or IN_MEMORY */
    pthread_t thread;
    struct error error;
    bool has_thread;
};

/* Hidden files, which macOS puts beside every other, and __metadata__ belong to no sample. */
static size_t key_length(const char *name)
{
    size_t first = strcspn(name, "/");
    if (first >= 4 && strncmp(name, "__", 2) == 0 && strncmp(name + first - 2, "__", 2) == 0)
        return 0;
    const char *slash = strrchr(name, '/'), *base = slash ? slash + 1 : name;
    const char *dot = strchr(base, '.');
    return dot && dot != base ? dot - name : 0;
}

static const char *extension_of(const struct group *group, size_t i)
{
    return group->members[i].name + group->key_length + 1;
}

/* Its place among names with ";" between them, or -1. */
static int place_in(const char *list, const char *extension)
{
    for (int place = 0; *list; place++) {
        size_t length = strcspn(list, ";");
        if (strncasecmp(list, extension, length) == 0 && extension[length] == 0)
            return place;
        list += length + (list[length] != 0);
    }
    return -1;
}

/* The lower the better, so that "jpg" is taken before "mask.png"; -1 for what is no image. */
static int image_rank(const struct scan *scan, const char *extension)
{
    if (*scan->image)
        return place_in(scan->image, extension);
    const char *dot = strrchr(extension, '.');
    return place_in(IMAGE_EXTENSIONS, dot ? dot + 1 : extension) < 0 ? -1 : dot != NULL;
}

static int find_image(const struct scan *scan, const struct tar_member **image, struct error *err)
{
    const struct group *group = &scan->group;
    const struct tar_member *rival = NULL;
    int best = INT_MAX;
    *image = NULL;
    for (size_t i = 0; i < group->count; i++) {
        int rank = image_rank(scan, extension_of(group, i));
        if (rank == best) {
            rival = &group->members[i];
        } else if (rank >= 0 && rank < best) {
            best = rank;
            *image = &group->members[i];
            rival = NULL;
        }
    }
    if (*image && rival)
        return error_set(err, ERROR_DATASET,
                         "both %s and %s are images; choose an extension with image=",
                         (*image)->name, rival->name);
    return 0;
}

static int parse_label(const struct tar_member *member, int64_t *label, struct error *err)
{
    char text[TAR_SMALL_MEMBER + 1] = "", *end;
    if (member->content && member->length <= TAR_SMALL_MEMBER)
        memcpy(text, member->content, member->length);
    errno = 0;
    *label = strtoll(text, &end, 10);
    if (errno || end == text || (size_t)(end - text) + strspn(end, " \t\r\n") != member->length)
        return error_set(err, ERROR_DATASET,
                         "%s is not an integer; with label=None it is a column like the others",
                         member->name);
    return 0;
}

static int find_label(struct scan *scan, int64_t *label, struct error *err)
{
    const struct group *group = &scan->group;
    const struct tar_member *member = NULL;
    for (size_t i = 0; i < group->count && *scan->label; i++)
        if (strcasecmp(extension_of(group, i), scan->label) == 0)
            member = &group->members[i];
    *label = -1;
    if (member && scan->labelled++ != listing_sample_count(&scan->builder))
        return error_set(err, ERROR_DATASET,
                         "%s is a label, but the samples before it have none; " SORT_ADVICE,
                         member->name);
    if (!member && *scan->label && (scan->labelled > 0 || !scan->label_optional))
        return error_set(err, ERROR_DATASET, "there is no label %.*s.%s; " SORT_ADVICE,
                         (int)group->key_length, group->members[0].name, scan->label);
    return member ? parse_label(member, label, err) : 0;
}

static int number_name(struct scan *scan, const char *name, struct error *err)
{
    for (size_t i = 0; i < scan->name_count; i++)
        if (strcasecmp(scan->names[i], name) == 0)
            return (int)i;
    if (scan->name_count == MAX_MEMBER_NAMES || strlen(name) >= NAME_MAX)
        return error_set(err, ERROR_DATASET,
                         "\"%s\" is over the limit of %d extensions of up to %d bytes; a member's "
                         "extension is all that follows the first dot of its name",
                         name, MAX_MEMBER_NAMES, NAME_MAX - 1);
    char *lowered = scan->names[scan->name_count];
    for (size_t i = 0; name[i]; i++)
        lowered[i] = (char)tolower((unsigned char)name[i]);
    listing_add_member_name(&scan->builder, lowered);
    return (int)scan->name_count++;
}

/* The listing holds `content`, unless that is NULL. */
static int add_member(struct scan *scan, const char *name, const struct tar_member *from,
                      const void *content, bool last, struct error *err)
{
    int number = number_name(scan, name, err);
    if (number < 0)
        return -1;
    if (from->length > UINT32_MAX)
        return error_set(err, ERROR_DATASET, "%s is over the limit of 4 GiB", from->name);
    struct member member = {content ? IN_MEMORY : from->offset, from->length, number, last};
    listing_add_memory(&scan->builder, &member, sizeof(member));
    if (content)
        listing_add_memory(&scan->builder, content, from->length);
    return 0;
}

static int add_members(struct scan *scan, const struct shard *shard, const struct tar_member *image,
                       struct error *err)
{
    const struct group *group = &scan->group;
    listing_begin_members(&scan->builder);
    for (size_t i = 0; i < group->count; i++) {
        const struct tar_member *member = &group->members[i];
        const void *content = shard->index.compressed ? member->content : NULL;
        if (member != image &&
            add_member(scan, extension_of(group, i), member, content, false, err) < 0)
            return -1;
    }
    const struct tar_member key = {.name = image->name, .length = group->key_length};
    return add_member(scan, KEY_NAME, &key, image->name, true, err);
}

static int add_group(struct scan *scan, const struct shard *shard, struct error *err)
{
    const struct tar_member *image;
    int64_t label;
    if (find_image(scan, &image, err) < 0)
        return -1;
    if (!image) {
        if (scan->group.count > 0 && scan->passed_over++ == 0)
            snprintf(scan->first_passed_over, PATH_MAX, "%s in %s", scan->group.members[0].name,
                     shard->name);
        return 0;
    }
    if (find_label(scan, &label, err) < 0 || add_members(scan, shard, image, err) < 0)
        return -1;
    struct extent extent = {shard->file, image->offset, image->length};
    if (shard->index.compressed)
        extent.offset = listing_add_memory(&scan->builder, image->content, image->length);
    listing_add_sample(&scan->builder, label, &extent);
    return 0;
}

static int join_group(struct group *group, const struct tar_member *member, struct error *err)
{
    for (size_t i = 0; i < group->count; i++)
        if (strcasecmp(group->members[i].name, member->name) == 0)
            return error_set(err, ERROR_DATASET, "%s is there twice", member->name);
    if (group->count == MAX_MEMBER_NAMES)
        return error_set(err, ERROR_DATASET, "%s is over the limit of %d members for a sample",
                         member->name, MAX_MEMBER_NAMES);
    group->members[group->count++] = *member;
    return 0;
}

static int add_shard(struct scan *scan, struct shard *shard, struct error *err)
{
    shard->file = IN_MEMORY;
    if (!shard->index.compressed) {
        shard->file = listing_add_file(&scan->builder, "", shard->name);
        listing_stamp_file(&scan->builder, listing_stamp(&shard->index.status));
    }
    struct group *group = &scan->group;
    struct tar_member member;
    group->count = 0;
    for (size_t cursor = 0; tar_index_next(&shard->index, &cursor, &member);) {
        size_t length = key_length(member.name);
        if (length == 0)
            continue;
        if (group->count == 0 || length != group->key_length ||
            strncmp(member.name, group->members[0].name, length) != 0) {
            if (add_group(scan, shard, err) < 0)
                return -1;
            group->count = 0;
            group->key_length = length;
        }
        if (join_group(group, &member, err) < 0)
            return -1;
    }
    return add_group(scan, shard, err) ?: listing_builder_check(&scan->builder, err);
}

static void *index_shard(void *context)
{
    struct shard *shard = context;
    tar_index_load(&shard->index, shard->scan->root, shard->name, shard->scan->context,
                   &shard->error);
    return NULL;
}

static void begin_shard(struct scan *scan, struct shard *shard, const char *name)
{
    *shard = (struct shard){.scan = scan, .name = name};
    struct error ignored;
    shard->has_thread = thread_start(&shard->thread, "shard", index_shard, shard, &ignored) == 0;
    if (!shard->has_thread)
        index_shard(shard);
}

/* Adds it unless an earlier shard has failed, as `result` says. */
static int end_shard(struct scan *scan, struct shard *shard, int result, struct error *err)
{
    struct sample_path path;
    progress_enter(scan->context->progress, scan->root->path, shard->name);
    if (shard->has_thread)
        pthread_join(shard->thread, NULL);
    progress_pause(scan->context->progress);
    if (result == 0 && (shard->error.code || add_shard(scan, shard, &shard->error) < 0)) {
        *err = shard->error;
        scan->context->failed = true;
        result = error_context(err, "%s", path_join(&path, scan->root->path, shard->name));
    }
    tar_index_clear(&shard->index);
    return result;
}

static int add_shards(struct scan *scan, ProtobufCBinaryData names, struct error *err)
{
    struct shard shards[SHARDS_AT_ONCE];
    size_t begun = 0, ended = 0;
    int result = 0;
    const char *name = wire_next_name(names, NULL);
    while (ended < begun || (name && result == 0)) {
        if (name && result == 0 && begun - ended < SHARDS_AT_ONCE) {
            begin_shard(scan, &shards[begun++ % SHARDS_AT_ONCE], name);
            name = wire_next_name(names, name);
        } else {
            result = end_shard(scan, &shards[ended++ % SHARDS_AT_ONCE], result, err);
        }
    }
    return result;
}

static int take_request(struct scan *scan, const Pb__ListShards *request, struct error *err)
{
    if (request->shards.len == 0 || !wire_has_names(request->shards))
        return error_set(err, ERROR_ARGUMENT, "there must be shards, each ended by a NUL");
    if (request->image.len >= NAME_MAX || request->label.len >= NAME_MAX)
        return error_set(err, ERROR_ARGUMENT, "an extension may have %d bytes", NAME_MAX - 1);
    snprintf(scan->image, NAME_MAX, "%.*s", WIRE_TEXT_ARGS(request->image));
    scan->label_optional = request->label.len == 0;
    ProtobufCBinaryData label = scan->label_optional ? wire_text(DEFAULT_LABEL) : request->label;
    if (!request->unlabelled)
        snprintf(scan->label, NAME_MAX, "%.*s", WIRE_TEXT_ARGS(label));
    return root_from_wire(scan->root, request->root, err);
}

static int check_count(const struct scan *scan, struct error *warning, struct error *err)
{
    if (listing_sample_count(&scan->builder) == 0)
        return error_set(err, ERROR_DATASET,
                         "%s: the shards have no images (%s)%s%s; name their extension with image=",
                         scan->root->path, *scan->image ? scan->image : IMAGE_EXTENSIONS,
                         scan->passed_over ? ", only members such as " : "",
                         scan->first_passed_over);
    if (scan->passed_over > 0)
        error_format(warning, ERROR_DATASET, 0,
                     "%s: passing over %" PRIu64
                     " sample%s with no image, such as %s; " SORT_ADVICE,
                     scan->root->path, scan->passed_over, scan->passed_over == 1 ? "" : "s",
                     scan->first_passed_over);
    return 0;
}

int shards_list(const Pb__ListShards *request, struct root *root, struct tar_context *context,
                struct error *warning, struct error *err)
{
    AUTO_FREE struct scan *scan = calloc(1, sizeof(*scan));
    if (!scan)
        return error_no_memory(err);
    scan->root = root;
    if (take_request(scan, request, err) < 0)
        return -1;
    progress_enter(context->progress, root->path, "");
    if (root_open(root, NULL, err) < 0)
        return -1;
    scan->context = context;
    int listing = add_shards(scan, request->shards, err)
                      ?: check_count(scan, warning, err) ?: listing_seal(&scan->builder, err);
    listing_builder_clear(&scan->builder);
    return listing;
}
