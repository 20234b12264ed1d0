#include "daemon/pipeline/reuse/reuse.h"

#include <stdio.h>

#include "daemon/pipeline/source.h"

#define ENOUGH_TO_JUDGE 16   /* samples */
#define LEAST_WAIT_NS 200000 /* for a file that the page cache did not have */

static struct identity joined(struct identity first, const void *data, size_t size)
{
    struct identity both[] = {first, identity_of_bytes(data, size)};
    return identity_of_bytes(both, sizeof(both));
}

static struct identity with_steps(struct identity recipe, const Pb__OpenStream *open, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const Pb__Operation *step = open->transform[i];
        recipe = joined(recipe, step->name, strlen(step->name));
        recipe = joined(recipe, step->parameters.data, step->parameters.len);
    }
    return recipe;
}

#define WITH(recipe, ...) \
    joined(recipe, (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}))

void reuse_init(struct reuse *reuse, const struct source *source, const Pb__OpenStream *open)
{
    const struct plan *plan = &source->plan;
    bool caches = open->cache != PB__CACHE__CACHE_NONE;
    /* Arrays lie in memory as Netpbm, which is as good as decoded. */
    const uint8_t *memory =
        source->listing.header.samples ? listing_sample(&source->listing, 0).memory : NULL;
    reuse->mode = open->cache;
    reuse->has[SHELF_FILES] = caches && !memory;
    reuse->has[SHELF_PIXELS] = caches && !plan->reduce && !(memory && memory[0] == 'P');
    reuse->has[SHELF_PREFIX] = caches && plan->prefix > 0;
    reuse->has[SHELF_WINDOW] = !source->annotations.header.targets;

    struct identity *recipes = reuse->recipes, none = {0};
    recipes[SHELF_FILES] = WITH(none, SHELF_FILES);
    recipes[SHELF_PIXELS] =
        WITH(none, SHELF_PIXELS, open->color, open->exif_orientation, open->truncated);
    recipes[SHELF_PREFIX] =
        with_steps(WITH(recipes[SHELF_PIXELS], SHELF_PREFIX, open->decode), open, plan->prefix);
    recipes[SHELF_WINDOW] = with_steps(
        WITH(recipes[SHELF_PIXELS], SHELF_WINDOW, open->decode, open->dtype, open->layout), open,
        open->n_transform);
}

/* It would keep pixels only for the sake of others. */
static bool is_guest(const struct reuse *reuse, enum shelf_kind kind)
{
    return kind == SHELF_PIXELS && reuse->has[SHELF_PREFIX] && !reuse->relies_on_pixels;
}

void reuse_rely_on_pixels(struct reuse *reuse)
{
    if (is_guest(reuse, SHELF_PIXELS) && !atomic_exchange(&reuse->relies_on_pixels, true))
        shelf_make_user(reuse->shelves[SHELF_PIXELS]);
}

void reuse_open(struct reuse *reuse, const struct source *source)
{
    const char *root = source->root.path;
    for (enum shelf_kind kind = 0; kind < SHELF_KINDS; kind++) {
        struct shelf_label label = {.key = joined(reuse->recipes[kind], root, strlen(root)),
                                    .kind = kind};
        snprintf(label.root, sizeof(label.root), "%s", root);
        if (!reuse->has[kind])
            continue;
        if (reuse->mode == PB__CACHE__CACHE_DISK && kind != SHELF_WINDOW)
            reuse->on_disk[kind] = disk_shelf_open(source->engine->disk_cache, &label);
        else
            reuse->shelves[kind] =
                shelf_open(&source->engine->memory_cache, &label, is_guest(reuse, kind));
    }
}

void reuse_close(struct reuse *reuse)
{
    for (enum shelf_kind kind = 0; kind < SHELF_KINDS; kind++) {
        shelf_close(TAKE(reuse->shelves[kind]), is_guest(reuse, kind));
        disk_shelf_close(TAKE(reuse->on_disk[kind]));
    }
}

struct identity reuse_key(const struct reuse *reuse, enum shelf_kind kind, struct identity sample,
                          const uint64_t draws[5])
{
    struct {
        struct identity recipe, sample;
        uint64_t draws[5];
    } facts = {reuse->recipes[kind], sample, {0}};
    if (draws)
        memcpy(facts.draws, draws, sizeof(facts.draws));
    return identity_of_bytes(&facts, sizeof(facts));
}

void reuse_count(struct reuse *reuse, enum shelf_kind kind, uint64_t bytes, uint64_t ns)
{
    struct cost *cost = &reuse->costs[kind];
    cost->bytes += bytes;
    cost->ns += ns;
    cost->samples++;
}

static double mean_bytes(const struct cost *cost)
{
    return (double)cost->bytes / (double)MAX(cost->samples, 1);
}

static double worth_of(const struct cost *cost)
{
    return (double)cost->ns / (double)MAX(cost->bytes, 1);
}

uint64_t reuse_wait_ns(const struct reuse *reuse)
{
    const struct cost *files = &reuse->costs[SHELF_FILES];
    return files->ns / MAX(files->samples, 1);
}

/* The furthest along of which all samples fit. If none does, what saves most time for its bytes. */
static enum shelf_kind best_kind(const struct reuse *reuse, const struct source *source,
                                 bool for_gpu)
{
    bool in_memory = reuse->mode != PB__CACHE__CACHE_DISK;
    double room = in_memory ? (double)budget_cache_limit(&source->engine->budget) : 0;
    enum shelf_kind best = reuse_wait_ns(reuse) >= LEAST_WAIT_NS ? SHELF_FILES : SHELF_NONE;
    for (enum shelf_kind kind = SHELF_PREFIX; kind > SHELF_FILES && !for_gpu; kind--) {
        const struct cost *cost = &reuse->costs[kind];
        if (!reuse->has[kind])
            continue;
        if (cost->samples < ENOUGH_TO_JUDGE ||
            mean_bytes(cost) * (double)source->listing.header.samples <= room)
            return kind;
        bool beaten = best != SHELF_NONE && worth_of(&reuse->costs[best]) >= worth_of(cost);
        if (!beaten || (best == SHELF_FILES && reuse->mode == PB__CACHE__CACHE_MEMORY))
            best = kind;
    }
    return best;
}

enum shelf_kind reuse_choose(const struct reuse *reuse, const struct source *source, bool for_gpu)
{
    if (reuse->mode == PB__CACHE__CACHE_NONE)
        return SHELF_NONE;
    enum shelf_kind kind = best_kind(reuse, source, for_gpu);
    bool paced = reuse->mode == PB__CACHE__CACHE_AUTO && kind != SHELF_FILES;
    return paced && !thrift_allows(&reuse->thrift) ? SHELF_NONE : kind;
}
