#include "daemon/pipeline/reuse/recall.h"

/* Before the planes. A change here needs a new CACHE_CONTENT_VERSION. */
struct head {
    _Alignas(64) int32_t width, height;
    int32_t planes; /* one stands for three */
    int32_t original_width, original_height;
    int32_t narrowed;
};

static struct identity key_of(const struct recall *recall, const struct source *source,
                              enum shelf_kind kind)
{
    return reuse_key(source->reuse, kind, recall->identity, NULL);
}

static uint64_t size_of(const struct head *head)
{
    return sizeof(*head) + (uint64_t)head->planes * head->width * head->height;
}

/* A checksum shows only that a file is as someone wrote it. */
static bool makes_sense(struct kept kept)
{
    const struct head *head = (const struct head *)kept.data;
    return kept.size > sizeof(*head) && (head->planes == 1 || head->planes == 3) &&
           MIN(head->width, head->height) > 0 && MAX(head->width, head->height) <= MAX_SIDE &&
           MIN(head->original_width, head->original_height) > 0 && size_of(head) == kept.size;
}

/* Returns 1 for a hit. */
static int find_on_disk(struct recall *recall, const struct source *source, enum shelf_kind kind,
                        struct arena *arena, struct error *err)
{
    struct disk_shelf *shelf = source->reuse->on_disk[kind];
    struct identity key = key_of(recall, source, kind);
    struct disk_find find;
    if (!disk_shelf_find(shelf, key, &find) || find.size > source->engine->budget.limit / 8)
        return 0;
    struct arena_mark mark = arena->top;
    struct kept kept = {arena_alloc(arena, find.size, err), find.size, NULL};
    if (!kept.data)
        return -1;
    bool good =
        disk_shelf_read(shelf, key, &find, kept.data) && (kind == SHELF_FILES || makes_sense(kept));
    if (good)
        recall->kept = kept;
    else
        arena_rewind(arena, mark);
    return good;
}

int recall_find(struct recall *recall, const struct source *source, enum shelf_kind furthest,
                struct arena *arena, struct error *err)
{
    const struct reuse *reuse = source->reuse;
    for (int kind = (int)furthest; kind >= 0; kind--) {
        if (!reuse->has[kind])
            continue;
        int found = memory_cache_find(&source->engine->memory_cache, key_of(recall, source, kind),
                                      &recall->kept);
        if (!found)
            found = find_on_disk(recall, source, kind, arena, err);
        recall->kind = kind;
        if (found)
            return MIN(found, 0);
    }
    return 0;
}

/* Another stream may have other steps, and want the pixels before these. */
static enum shelf_kind first_to_keep(const struct recall *recall, const struct reuse *reuse)
{
    bool for_others =
        recall->wanted == SHELF_PREFIX && shelf_users(reuse->shelves[SHELF_PIXELS]) > 0;
    return for_others ? SHELF_PIXELS : recall->wanted;
}

static enum claiming claim_kind(struct recall *recall, const struct source *source,
                                enum shelf_kind kind, bool patient, struct claim *claim)
{
    struct kept kept;
    enum claiming result = memory_cache_claim(&source->engine->memory_cache,
                                              key_of(recall, source, kind), patient, claim, &kept);
    if (result == CLAIM_FOUND) {
        kept_release(&recall->kept);
        recall->kept = kept;
        recall->kind = kind;
    }
    return result;
}

bool recall_claim(struct recall *recall, const struct source *source, bool patient,
                  struct claim *claim)
{
    enum shelf_kind kind = first_to_keep(recall, source->reuse);
    if (!recall->settled || (kind != SHELF_PIXELS && kind != SHELF_PREFIX))
        return true;
    return claim_kind(recall, source, kind, patient, claim) != CLAIM_BUSY || patient;
}

static void adopt(struct canvas *canvas, uint8_t *entry)
{
    const struct head *head = (const struct head *)entry;
    uint8_t *first = entry + sizeof(*head);
    size_t step = head->planes == 1 ? 0 : (size_t)head->width * head->height;
    canvas_adopt(
        canvas,
        (struct planes){
            {first, first + step, first + 2 * step}, head->width, head->width, head->height, 3});
    canvas->original = (struct size){head->original_width, head->original_height};
}

size_t recall_canvas(const struct recall *recall, const struct source *source, struct arena *arena,
                     struct canvas *canvas, bool *narrowed)
{
    *canvas = (struct canvas){.arena = arena, .dsp = &source->engine->dsp};
    adopt(canvas, recall->kept.data);
    *narrowed = ((const struct head *)recall->kept.data)->narrowed;
    return recall->kind == SHELF_PREFIX ? source->plan.prefix : 0;
}

/* Rough, and only ever compared with each other. With an index, an ordinary crop costs less than
 * half of the image. */
static uint64_t decoding_ns(const struct decoder *decoder, enum shelf_kind kind)
{
    double each = 20;
    if (decoder->format == FORMAT_BMP || decoder->format == FORMAT_PNM)
        each = 0.5;
    else if (decoder->path == PATH_LIBJPEG)
        each = 6;
    else if (decoder->format == FORMAT_JPEG)
        each = kind == SHELF_PIXELS ? 1.2 : 2.8;
    return (uint64_t)(each * decoder->width * decoder->height);
}

static struct head head_of(const struct canvas *canvas)
{
    struct size size = canvas_size(canvas);
    bool gray = canvas->decoder && canvas->decoder->channels == 1;
    return (struct head){
        size.width, size.height, gray ? 1 : 3, canvas->original.width, canvas->original.height, 0};
}

/* One image on its way into a cache. */
struct keeping {
    struct recall *recall;
    const struct source *source;
    const bool *narrowed; /* known once it has been decoded */
    struct claim *claim;
    enum shelf_kind kind;
    uint64_t saved_ns;
};

static uint8_t *find_room(const struct keeping *keeping, struct arena *arena, uint64_t size)
{
    const struct source *source = keeping->source;
    struct disk_shelf *on_disk = source->reuse->on_disk[keeping->kind];
    if (!on_disk)
        return claim_reserve(keeping->claim, source->reuse->shelves[keeping->kind], size,
                             keeping->saved_ns);
    if (size > source->engine->budget.limit / 8 || !disk_shelf_has_room(on_disk, size))
        return NULL;
    struct error then_not_kept;
    uint8_t *room = arena_alloc(arena, size, &then_not_kept);
    arena_take_wanted(arena);
    return room;
}

static int keep(const struct keeping *keeping, struct canvas *canvas, struct error *err)
{
    struct recall *recall = keeping->recall;
    struct claim *claim = keeping->claim;
    struct head head = head_of(canvas);
    uint8_t *entry = claim->cache ? find_room(keeping, canvas->arena, size_of(&head)) : NULL;
    if (!entry) {
        claim_drop(claim);
        return 0;
    }
    struct store levels;
    store_init(&levels, PIXEL_UINT8, LAYOUT_NCHW, NULL, false);
    levels.gray = head.planes == 1;
    if (canvas_store(canvas, &levels, entry + sizeof(head), err) < 0)
        return -1;
    memset(entry, 0, sizeof(head));
    head.narrowed = *keeping->narrowed;
    memcpy(entry, &head, offsetof(struct head, narrowed) + sizeof(head.narrowed));
    adopt(canvas, entry);
    recall->filled = true;
    keeping->source->reuse->thrift.kept_bytes += size_of(&head);

    kept_release(&recall->kept);
    if (claim->room.data)
        recall->kept = claim_publish(claim);
    else
        disk_shelf_keep(keeping->source->reuse->on_disk[keeping->kind], claim->key, entry,
                        size_of(&head));
    claim_drop(claim);
    return 0;
}

/* An entry on disk is read whole, and an index gives any small part of a large photo. */
static bool is_quicker_to_decode(const struct decoder *decoder, const struct reuse *reuse)
{
    return reuse->mode == PB__CACHE__CACHE_DISK && decoder->path <= PATH_FIRST_VISIT &&
           (int64_t)decoder->width * decoder->height > 1 << 20;
}

/* With decode="fast", what is decoded depends on the first resize. */
static bool is_final(const struct canvas *canvas)
{
    return !canvas->decoder || !canvas->most_halvings || geometry_resizes(&canvas->geometry);
}

int recall_keep_pixels(struct recall *recall, const struct source *source, struct canvas *canvas,
                       const bool *narrowed, struct claim *claim, struct error *err)
{
    struct reuse *reuse = source->reuse;
    const struct decoder *decoder = canvas->decoder;
    struct keeping keeping = {recall, source, narrowed, claim, SHELF_PIXELS, 0};
    struct head head = head_of(canvas);
    if (decoder) {
        keeping.saved_ns = reuse_wait_ns(reuse) + decoding_ns(decoder, SHELF_PIXELS);
        reuse_count(reuse, SHELF_PIXELS, size_of(&head), keeping.saved_ns);
    }
    if (decoder && claim->cache &&
        identity_equal(claim->key, key_of(recall, source, SHELF_PIXELS))) {
        if (!is_quicker_to_decode(decoder, reuse) && keep(&keeping, canvas, err) < 0)
            return -1;
        claim_drop(claim);
    }
    if (recall->wanted != SHELF_PREFIX || !recall->settled)
        return 0;

    keeping.kind = SHELF_PREFIX;
    keeping.saved_ns = (decoder ? reuse_wait_ns(reuse) + decoding_ns(decoder, SHELF_PREFIX) : 0) +
                       size_of(&head) / 4;
    if (plan_run_prefix(&source->plan, canvas, err) < 0)
        return -1;
    head = head_of(canvas);
    reuse_count(reuse, SHELF_PREFIX, size_of(&head), keeping.saved_ns);
    struct kept meanwhile = {0};
    if (!claim->cache)
        memory_cache_claim(&source->engine->memory_cache, key_of(recall, source, SHELF_PREFIX),
                           false, claim, &meanwhile);
    kept_release(&meanwhile);
    if (is_final(canvas) && keep(&keeping, canvas, err) < 0)
        return -1;
    claim_drop(claim);
    return (int)source->plan.prefix;
}

void recall_keep_file(const struct recall *recall, const struct source *source, const void *bytes,
                      uint64_t size)
{
    const struct reuse *reuse = source->reuse;
    struct identity key = key_of(recall, source, SHELF_FILES);
    if (disk_shelf_has_room(reuse->on_disk[SHELF_FILES], size))
        disk_shelf_keep(reuse->on_disk[SHELF_FILES], key, bytes, size);
    AUTO_CLAIM struct claim claim = {0};
    struct kept kept = {0};
    memory_cache_claim(&source->engine->memory_cache, key, false, &claim, &kept);
    void *room = claim_reserve(&claim, reuse->shelves[SHELF_FILES], size, reuse_wait_ns(reuse));
    if (room) {
        memcpy(room, bytes, size);
        kept = claim_publish(&claim);
    }
    kept_release(&kept);
}
