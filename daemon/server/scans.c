#include "daemon/server/scans.h"

#include <fcntl.h>

#include "daemon/dataset/folder.h"

#define MAX_COMPRESSED_BYTES GIB

struct scan {
    struct task task;
    struct list link, waiters;
    struct scans *scans;
    bool can_stop; /* when its last waiter leaves; walking shards can take hours */
    _Atomic bool abandoned;
    int listing; /* with the two below, the task's until it finishes */
    struct error error, warning;
    size_t request_size;
    uint8_t request[]; /* packed, which makes it easy to copy and to compare */
};

void scans_init(struct scans *scans, struct engine *engine)
{
    *scans = (struct scans){.engine = engine};
    list_init(&scans->running);
}

void scan_waiter_init(struct scan_waiter *waiter, struct outbox *outbox)
{
    list_init(&waiter->link);
    waiter->outbox = outbox;
}

void scans_leave(struct scan_waiter *waiter)
{
    if (list_empty(&waiter->link))
        return;
    list_remove(&waiter->link);
    waiter->scan->abandoned = waiter->scan->can_stop && list_empty(&waiter->scan->waiters);
}

static int list_dataset(struct scan *scan, const Pb__ClientMessage *request)
{
    if (request->body_case == PB__CLIENT_MESSAGE__BODY_LIST_FOLDER)
        return folder_list(request->list_folder, &scan->error);
    struct engine *engine = scan->scans->engine;
    struct tar_context context = {
        .store = engine->use_index ? &engine->index : NULL,
        .tally = &scan->scans->shards,
        .abandoned = &scan->abandoned,
        .memory_limit = MIN(MAX_COMPRESSED_BYTES, engine->budget.limit / 4),
    };
    return shards_list(request->list_shards, &context, &scan->warning, &scan->error);
}

static void run_scan(struct task *task)
{
    struct scan *scan = CONTAINER_OF(task, struct scan, task);
    Pb__ClientMessage *request =
        pb__client_message__unpack(NULL, scan->request_size, scan->request);
    scan->listing = request ? list_dataset(scan, request) : error_no_memory(&scan->error);
    pb__client_message__free_unpacked(request, NULL);
}

static void answer(struct scan *scan, struct outbox *outbox)
{
    Pb__Listing listing = PB__LISTING__INIT;
    listing.warning = wire_text(scan->warning.message);
    int fd = scan->listing < 0 ? -1 : fcntl(scan->listing, F_DUPFD_CLOEXEC, 0);
    if (fd < 0 && scan->listing >= 0)
        error_format(&scan->error, ERROR_SYSTEM, errno, "cannot pass the listing on");
    if (fd < 0)
        outbox_fail(outbox, &scan->error, 0);
    else
        OUTBOX_SEND(outbox, listing, LISTING, &listing, fd);
}

static void finish_scan(struct task *task)
{
    struct scan *scan = CONTAINER_OF(task, struct scan, task);
    LIST_FOR_EACH (at, &scan->waiters) {
        list_remove(at);
        answer(scan, CONTAINER_OF(at, struct scan_waiter, link)->outbox);
    }
    list_remove(&scan->link);
    close_fd(&scan->listing);
    free(scan);
}

static struct scan *find_equal(struct scans *scans, const struct scan *wanted)
{
    LIST_FOR_EACH (at, &scans->running) {
        struct scan *scan = CONTAINER_OF(at, struct scan, link);
        if (!scan->abandoned && scan->request_size == wanted->request_size &&
            memcmp(scan->request, wanted->request, scan->request_size) == 0)
            return scan;
    }
    return NULL;
}

static int find_or_start(struct scans *scans, const Pb__ClientMessage *request, struct scan **found,
                         struct error *err)
{
    AUTO_FREE struct scan *scan =
        calloc(1, sizeof(*scan) + pb__client_message__get_packed_size(request));
    if (!scan)
        return error_no_memory(err);
    scan->request_size = pb__client_message__pack(request, scan->request);
    if ((*found = find_equal(scans, scan))) {
        scans->joined++;
        return 0;
    }
    scan->scans = scans;
    scan->can_stop = request->body_case == PB__CLIENT_MESSAGE__BODY_LIST_SHARDS;
    scan->task = (struct task){.run = run_scan, .finish = finish_scan, .name = "list"};
    if (task_start(&scan->task, &scans->engine->mailbox, err) < 0)
        return -1;
    scans->started++;
    list_init(&scan->waiters);
    list_append(&scans->running, &scan->link);
    *found = TAKE(scan);
    return 0;
}

int scans_join(struct scans *scans, struct scan_waiter *waiter, const Pb__ClientMessage *request,
               struct error *err)
{
    if (!list_empty(&waiter->link))
        return error_set(err, ERROR_PROTOCOL, "a connection lists one folder at a time");
    if (find_or_start(scans, request, &waiter->scan, err) < 0)
        outbox_fail(waiter->outbox, err, 0);
    else
        list_append(&waiter->scan->waiters, &waiter->link);
    return 0;
}
