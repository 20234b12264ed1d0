#include "daemon/server/caches.h"

#include "daemon/cache/directory.h"
#include "daemon/cache/disk_cache.h"
#include "daemon/server/members.h"

#define MAX_LISTED 400 /* so that the longest roots fit a frame */

struct cache_errand {
    struct task task;
    struct engine *engine;
    struct user *user;
    bool clear;
    struct cache_errand **owner; /* NULL once the client has left */
    struct outbox *outbox;
    char *json; /* with the error, the task's until it finishes */
    struct error error;
};

struct inventory {
    json_object *shelves;
    uint64_t count;
    bool with_roots; /* which tell what other users read */
    const char *where;
    uint64_t bytes; /* there */
};

static void describe_shelf(void *context, const struct shelf_report *report)
{
    struct inventory *inventory = context;
    inventory->bytes += report->bytes;
    if (inventory->count++ >= MAX_LISTED)
        return;
    json_object *shelf = json_object_new_object();
    add_text(shelf, "where", inventory->where);
    add_text(shelf, "kind", shelf_kind_name(report->label->kind));
    if (inventory->with_roots)
        add_text(shelf, "root", report->label->root);
    add_count(shelf, "entries", report->entries);
    add_count(shelf, "bytes", report->bytes);
    add(shelf, "in_use", json_object_new_boolean(report->in_use));
    append(inventory->shelves, shelf);
}

static void describe_memory(json_object *report, struct engine *engine, struct inventory *inventory)
{
    inventory->where = "memory";
    inventory->bytes = 0;
    memory_cache_list(&engine->memory_cache, describe_shelf, inventory);
    json_object *memory = add(report, "memory", json_object_new_object());
    add_count(memory, "bytes", inventory->bytes);
    add_count(memory, "limit", budget_cache_limit(&engine->budget));
}

static void describe_disk(json_object *report, struct engine *engine, struct inventory *inventory)
{
    struct error err;
    inventory->where = "disk";
    inventory->bytes = 0;
    int result = disk_cache_list(engine->disk_cache, describe_shelf, inventory, &err);
    struct disk_report state = disk_cache_report(engine->disk_cache);
    json_object *disk = add(report, "disk", json_object_new_object());
    add_text(disk, "directory", state.directory);
    add_count(disk, "bytes", inventory->bytes);
    add_count(disk, "limit", state.limit);
    if (result < 0 || *state.problem)
        add_text(disk, "problem", result < 0 ? err.message : state.problem);
    json_object *index = add(report, "index", json_object_new_object());
    add_count(index, "bytes", cache_directory_bytes(state.directory, "seek-index-*"));
}

static int clear_both(json_object *report, struct engine *engine, struct error *err)
{
    uint64_t freed;
    json_object *cleared = add(report, "cleared", json_object_new_object());
    add_count(cleared, "memory", memory_cache_clear(&engine->memory_cache));
    if (disk_cache_clear(engine->disk_cache, &freed, err) < 0)
        return error_context(err, "only the memory cache was cleared in full");
    add_count(cleared, "disk", freed);
    return 0;
}

static void run_errand(struct task *task)
{
    struct cache_errand *errand = CONTAINER_OF(task, struct cache_errand, task);
    json_object *report = json_object_new_object();
    if (errand->clear && clear_both(report, errand->engine, &errand->error) < 0) {
        json_object_put(report);
        return;
    }
    struct inventory inventory = {.shelves = add(report, "shelves", json_object_new_array()),
                                  .with_roots = is_administrator(errand->user->uid)};
    describe_memory(report, errand->engine, &inventory);
    describe_disk(report, errand->engine, &inventory);
    add_count(report, "shelves_not_listed", inventory.count - MIN(inventory.count, MAX_LISTED));
    if (!(errand->json = into_text(report)))
        error_format(&errand->error, ERROR_MEMORY, 0, "out of memory");
}

static void answer(struct cache_errand *errand)
{
    Pb__CacheReport report = PB__CACHE_REPORT__INIT;
    report.json = errand->json;
    *errand->owner = NULL;
    if (errand->json)
        OUTBOX_SEND(errand->outbox, caches, CACHES, &report, -1);
    else
        outbox_fail(errand->outbox, &errand->error, 0);
}

static void finish_errand(struct task *task)
{
    struct cache_errand *errand = CONTAINER_OF(task, struct cache_errand, task);
    if (errand->owner)
        answer(errand);
    errand->user->errands--;
    free(errand->json);
    free(errand);
}

static int start(struct cache_errand **owner, struct engine *engine, struct user *user,
                 struct outbox *outbox, bool clear, struct error *err)
{
    if (*owner)
        return error_set(err, ERROR_PROTOCOL, "a connection asks for the caches once at a time");
    if (clear && !is_administrator(user->uid))
        return error_set(err, ERROR_ARGUMENT, "only root may clear a shared daemon's caches");
    AUTO_FREE struct cache_errand *errand = malloc(sizeof(*errand));
    if (!errand)
        return error_no_memory(err);
    *errand = (struct cache_errand){
        .task = {.run = run_errand, .finish = finish_errand, .name = "caches"},
        .engine = engine,
        .user = user,
        .clear = clear,
        .owner = owner,
        .outbox = outbox,
    };
    if (task_start(&errand->task, &engine->mailbox, err) < 0)
        return -1;
    user->errands++;
    *owner = TAKE(errand);
    return 0;
}

void cache_errand_start(struct cache_errand **errand, struct engine *engine, struct user *user,
                        struct outbox *outbox, bool clear)
{
    struct error err;
    if (start(errand, engine, user, outbox, clear, &err) < 0)
        outbox_fail(outbox, &err, 0);
}

void cache_errand_leave(struct cache_errand *errand)
{
    if (errand)
        errand->owner = NULL;
}
