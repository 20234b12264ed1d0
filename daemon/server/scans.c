#include "daemon/server/scans.h"

#include <fcntl.h>

#include "daemon/dataset/folder.h"

struct scan {
    struct task task;
    struct list link, waiters;
    struct root root;
    int listing; /* with `error`, the task's until it finishes */
    struct error error;
};

void scan_waiter_init(struct scan_waiter *waiter, struct outbox *outbox)
{
    list_init(&waiter->link);
    waiter->outbox = outbox;
}

void scans_leave(struct scan_waiter *waiter)
{
    list_remove(&waiter->link);
}

static void run_scan(struct task *task)
{
    struct scan *scan = CONTAINER_OF(task, struct scan, task);
    scan->listing = folder_list(&scan->root, &scan->error);
}

static void answer(struct scan *scan, struct outbox *outbox)
{
    Pb__Listing listing = PB__LISTING__INIT;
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

static struct scan *find_scan(struct list *scans, const struct root *root)
{
    LIST_FOR_EACH (at, scans) {
        struct scan *scan = CONTAINER_OF(at, struct scan, link);
        if (scan->root.device == root->device && scan->root.inode == root->inode &&
            strcmp(scan->root.path, root->path) == 0)
            return scan;
    }
    return NULL;
}

static int find_or_start(struct list *scans, struct mailbox *mailbox, const Pb__Root *wire,
                         struct scan **found, struct error *err)
{
    AUTO_FREE struct scan *scan = calloc(1, sizeof(*scan));
    if (!scan)
        return error_no_memory(err);
    if (root_from_wire(&scan->root, wire, err) < 0)
        return -1;
    if ((*found = find_scan(scans, &scan->root)))
        return 0;
    scan->task = (struct task){.run = run_scan, .finish = finish_scan, .name = "list"};
    if (task_start(&scan->task, mailbox, err) < 0)
        return -1;
    list_init(&scan->waiters);
    list_append(scans, &scan->link);
    *found = TAKE(scan);
    return 0;
}

int scans_join(struct list *scans, struct mailbox *mailbox, struct scan_waiter *waiter,
               const Pb__ListFolder *request, struct error *err)
{
    if (!list_empty(&waiter->link))
        return error_set(err, ERROR_PROTOCOL, "a connection lists one folder at a time");
    struct scan *scan;
    if (find_or_start(scans, mailbox, request->root, &scan, err) < 0)
        outbox_fail(waiter->outbox, err, 0);
    else
        list_append(&scan->waiters, &waiter->link);
    return 0;
}
