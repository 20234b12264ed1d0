#include "daemon/server/scans.h"

#include <fcntl.h>

#include "daemon/dataset/folder.h"

#define MAX_COMPRESSED_BYTES GIB
#define STUCK_SECONDS 1
#define SCANS_PER_MOUNT 8 /* for each user; the others wait, so a dead mount takes few threads */

struct scan {
    struct task task;
    struct list link, waiters;
    struct scans *scans;
    struct user *user; /* who asked first */
    struct permit permit;
    uint64_t mount;
    bool running;
    struct scan_progress progress; /* abandoned once its last waiter has left */
    int listing;                   /* with the two below, the task's until it finishes */
    struct error error, warning;
    size_t request_size;
    uint8_t request[]; /* packed, which makes it easy to copy and to compare */
};

void scans_init(struct scans *scans, struct engine *engine)
{
    *scans = (struct scans){.engine = engine};
    list_init(&scans->all);
}

void scan_waiter_init(struct scan_waiter *waiter, struct outbox *outbox)
{
    list_init(&waiter->link);
    waiter->outbox = outbox;
}

static void forget(struct scan *scan)
{
    list_remove(&scan->link);
    scan->user->errands--;
    permit_clear(&scan->permit);
    close_fd(&scan->listing);
    free(scan);
}

void scans_leave(struct scan_waiter *waiter)
{
    if (list_empty(&waiter->link))
        return;
    list_remove(&waiter->link);
    waiter->scan->progress.abandoned = list_empty(&waiter->scan->waiters);
    if (waiter->scan->progress.abandoned && !waiter->scan->running)
        forget(waiter->scan);
}

static int list_dataset(struct scan *scan, struct root *root, const Pb__ClientMessage *request)
{
    if (request->body_case == PB__CLIENT_MESSAGE__BODY_LIST_FOLDER)
        return folder_list(request->list_folder, root, &scan->progress, &scan->error);
    struct engine *engine = scan->scans->engine;
    struct tar_context context = {
        .store = engine->use_index ? &engine->index : NULL,
        .tally = &scan->scans->shards,
        .progress = &scan->progress,
        .memory_limit = MIN(MAX_COMPRESSED_BYTES, engine->budget.limit / 4),
    };
    return shards_list(request->list_shards, root, &context, &scan->warning, &scan->error);
}

static void run_scan(struct task *task)
{
    struct scan *scan = CONTAINER_OF(task, struct scan, task);
    Pb__ClientMessage *request =
        pb__client_message__unpack(NULL, scan->request_size, scan->request);
    struct root root;
    root_init(&root, permit_copy(scan->permit));
    scan->listing = request ? list_dataset(scan, &root, request) : error_no_memory(&scan->error);
    root_close(&root);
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

static void answer_all(struct scan *scan)
{
    LIST_FOR_EACH (at, &scan->waiters) {
        list_remove(at);
        answer(scan, CONTAINER_OF(at, struct scan_waiter, link)->outbox);
    }
    forget(scan);
}

/* The oldest come first, so those that run come before those that wait. */
static void start_waiting(struct scans *scans, const struct user *user, uint64_t mount)
{
    unsigned running = 0;
    LIST_FOR_EACH (at, &scans->all) {
        struct scan *scan = CONTAINER_OF(at, struct scan, link);
        if (scan->user != user || scan->mount != mount || running == SCANS_PER_MOUNT)
            continue;
        if (scan->running || task_start(&scan->task, &scans->engine->mailbox, &scan->error) == 0) {
            scan->running = true;
            running++;
        } else {
            answer_all(scan);
        }
    }
}

static void finish_scan(struct task *task)
{
    struct scan *scan = CONTAINER_OF(task, struct scan, task);
    struct scans *scans = scan->scans;
    const struct user *user = scan->user;
    uint64_t mount = scan->mount;
    answer_all(scan);
    start_waiting(scans, user, mount);
}

/* Only clients who may read the same get the same answer. */
static struct scan *find_equal(struct scans *scans, const struct scan *wanted, struct permit permit)
{
    LIST_FOR_EACH (at, &scans->all) {
        struct scan *scan = CONTAINER_OF(at, struct scan, link);
        if (!scan->progress.abandoned && scan->permit.policy == permit.policy &&
            scan->permit.roots == permit.roots && (scan->running || scan->user == wanted->user) &&
            scan->request_size == wanted->request_size &&
            memcmp(scan->request, wanted->request, scan->request_size) == 0)
            return scan;
    }
    return NULL;
}

static uint64_t mount_of(const Pb__ClientMessage *request)
{
    const Pb__Root *root = request->body_case == PB__CLIENT_MESSAGE__BODY_LIST_FOLDER
                               ? request->list_folder->root
                               : request->list_shards->root;
    return root ? root->device : 0;
}

static int find_or_add(struct scans *scans, const struct caller *caller,
                       const Pb__ClientMessage *request, struct scan **found, struct error *err)
{
    AUTO_FREE struct scan *scan =
        calloc(1, sizeof(*scan) + pb__client_message__get_packed_size(request));
    if (!scan)
        return error_no_memory(err);
    scan->request_size = pb__client_message__pack(request, scan->request);
    scan->user = caller->user;
    struct permit permit = permit_for(scans->engine->policy, &caller->who);
    if ((*found = find_equal(scans, scan, permit))) {
        permit_clear(&permit);
        scans->joined++;
        return 0;
    }
    scan->scans = scans;
    scan->user->errands++;
    scan->permit = permit;
    scan->mount = mount_of(request);
    scan->listing = -1;
    scan->task = (struct task){.run = run_scan, .finish = finish_scan, .name = "list"};
    scans->started++;
    list_init(&scan->waiters);
    list_append(&scans->all, &scan->link);
    *found = TAKE(scan);
    return 0;
}

int scans_join(struct scans *scans, struct scan_waiter *waiter, const struct caller *caller,
               const Pb__ClientMessage *request, struct error *err)
{
    if (!list_empty(&waiter->link))
        return error_set(err, ERROR_PROTOCOL, "a connection lists one folder at a time");
    if (find_or_add(scans, caller, request, &waiter->scan, err) < 0) {
        outbox_fail(waiter->outbox, err, 0);
        return 0;
    }
    list_append(&waiter->scan->waiters, &waiter->link);
    start_waiting(scans, caller->user, mount_of(request));
    return 0;
}

/* Puts the scan in `stuck` if it has stood still for longer than what is there. */
static void keep_longer(struct scan *scan, struct stuck_read *stuck)
{
    struct stuck_read own;
    own.seconds = progress_look(&scan->progress, &own.path);
    if (own.seconds > stuck->seconds)
        *stuck = own;
}

bool scans_find_stuck(struct scans *scans, uid_t viewer, struct stuck_read *stuck)
{
    stuck->seconds = 0;
    LIST_FOR_EACH (at, &scans->all) {
        struct scan *scan = CONTAINER_OF(at, struct scan, link);
        if (scan->user->uid == viewer || is_administrator(viewer))
            keep_longer(scan, stuck);
    }
    return stuck->seconds > STUCK_SECONDS;
}

bool scan_waiter_find_stuck(const struct scan_waiter *waiter, struct stuck_read *stuck)
{
    if (list_empty(&waiter->link))
        return false;
    const struct scan *own = waiter->scan;
    stuck->seconds = 0;
    LIST_FOR_EACH (at, &own->scans->all) {
        struct scan *scan = CONTAINER_OF(at, struct scan, link);
        if (own->running ? scan == own : scan->user == own->user && scan->mount == own->mount)
            keep_longer(scan, stuck);
    }
    return stuck->seconds > STUCK_SECONDS;
}
