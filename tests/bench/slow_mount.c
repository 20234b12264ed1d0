/* A read-only FUSE mount that mirrors a folder and answers every call late, as a network mount
 * does. Calls wait side by side in one thread, so the mount itself costs little CPU.
 *
 *   slow_mount FOLDER MOUNTPOINT MICROSECONDS
 *
 * Nothing is cached between opens: each file costs a lookup, an open, its reads and a flush. After
 * SIGUSR1 no read is answered until SIGUSR2. It prints "ready", and on exit the most calls that
 * ever waited at once. */
#define FUSE_USE_VERSION 31

#include <dirent.h>
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <poll.h>
#include <search.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "proto/list.h"

#define LARGEST_READ MIB
#define FOLDER_SECONDS 60.0 /* names of folders are cached, as NFS does */
#define ATTRIBUTE_SECONDS 3.0

/* Its address is its inode number. Never freed. */
struct node {
    char *path;
    struct stat status;
};

struct call {
    struct list link;
    int64_t due;
    void (*answer)(const struct call *call);
    fuse_req_t request;
    struct node *node;
    off_t offset;
    size_t size;
};

static struct node top;
static void *nodes;
static struct list calls = {&calls, &calls}, held = {&held, &held};
static int64_t latency_ns;
static unsigned waiting, most_waiting;
static volatile sig_atomic_t stuck;
static char buffer[LARGEST_READ];

static struct node *node_of(fuse_ino_t inode)
{
    return inode == FUSE_ROOT_ID ? &top : (struct node *)inode; // NOLINT(performance-no-int-to-ptr)
}

static int by_path(const void *left, const void *right)
{
    return strcmp(((const struct node *)left)->path, ((const struct node *)right)->path);
}

static struct node *find_child(const struct node *parent, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", parent->path, name);
    struct node wanted = {.path = path};
    struct node **found = tfind(&wanted, &nodes, by_path);
    if (found || stat(path, &wanted.status) < 0)
        return found ? *found : NULL;
    struct node *node = malloc(sizeof(*node));
    if (!node || !(wanted.path = strdup(path)))
        abort();
    *node = wanted;
    return *(struct node **)tsearch(node, &nodes, by_path);
}

static void delay(struct call call)
{
    struct call *copy = malloc(sizeof(*copy));
    if (!copy)
        abort();
    *copy = call;
    copy->due = clock_ns(CLOCK_MONOTONIC) + latency_ns;
    list_append(&calls, &copy->link);
    waiting++;
    most_waiting = MAX(most_waiting, waiting);
}

static void answer_lookup(const struct call *call)
{
    if (!call->node) {
        fuse_reply_err(call->request, ENOENT);
        return;
    }
    bool folder = S_ISDIR(call->node->status.st_mode);
    fuse_reply_entry(call->request,
                     &(struct fuse_entry_param){.ino = (fuse_ino_t)call->node,
                                                .attr = call->node->status,
                                                .attr_timeout = ATTRIBUTE_SECONDS,
                                                .entry_timeout = folder ? FOLDER_SECONDS : 0});
}

static void answer_getattr(const struct call *call)
{
    fuse_reply_attr(call->request, &call->node->status, ATTRIBUTE_SECONDS);
}

static void answer_open(const struct call *call)
{
    fuse_reply_open(call->request, &(struct fuse_file_info){0});
}

static void answer_flush(const struct call *call)
{
    fuse_reply_err(call->request, 0);
}

static void answer_read(const struct call *call)
{
    AUTO_CLOSE int fd = open(call->node->path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : pread(fd, buffer, MIN(call->size, sizeof(buffer)), call->offset);
    if (got < 0)
        fuse_reply_err(call->request, errno);
    else
        fuse_reply_buf(call->request, buffer, got);
}

static void answer_readdir(const struct call *call)
{
    size_t used = 0;
    DIR *folder = opendir(call->node->path);
    if (folder)
        seekdir(folder, call->offset);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        struct stat status = {.st_ino = entry->d_ino, .st_mode = DTTOIF(entry->d_type)};
        size_t size = fuse_add_direntry(call->request, buffer + used, call->size - used,
                                        entry->d_name, &status, entry->d_off);
        if (size > call->size - used)
            break;
        used += size;
    }
    if (folder)
        closedir(folder);
    fuse_reply_buf(call->request, buffer, used);
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    delay((struct call){
        .answer = answer_lookup, .request = request, .node = find_child(node_of(parent), name)});
}

#define SIMPLE_CALL(name)                                                                          \
    static void on_##name(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)       \
    {                                                                                              \
        (void)file;                                                                                \
        delay((struct call){.answer = answer_##name, .request = request, .node = node_of(inode)}); \
    }

#define RANGE_CALL(name)                                                                   \
    static void on_##name(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset, \
                          struct fuse_file_info *file)                                     \
    {                                                                                      \
        (void)file;                                                                        \
        delay((struct call){.answer = answer_##name,                                       \
                            .request = request,                                            \
                            .node = node_of(inode),                                        \
                            .offset = offset,                                              \
                            .size = size});                                                \
    }

SIMPLE_CALL(getattr)
SIMPLE_CALL(open)
SIMPLE_CALL(flush)
RANGE_CALL(read)
RANGE_CALL(readdir)

/* FUSE would otherwise allow 12 reads at once. It still looks up one new name per folder at a time.
 */
static void on_init(void *data, struct fuse_conn_info *connection)
{
    (void)data;
    connection->max_background = connection->congestion_threshold = 4096;
    connection->want &= ~FUSE_CAP_AUTO_INVAL_DATA;
}

static void answer_those_due(struct list *queue)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    LIST_FOR_EACH (at, queue) {
        struct call *call = CONTAINER_OF(at, struct call, link);
        if (call->due > now || (stuck && queue == &held))
            return;
        list_remove(at);
        if (stuck && call->answer == answer_read) {
            list_append(&held, at);
            continue;
        }
        call->answer(call);
        free(call);
        waiting--;
    }
}

static void on_signal(int number)
{
    stuck = number == SIGUSR1;
}

static void serve(struct fuse_session *session)
{
    struct fuse_buf message = {0};
    struct pollfd device = {fuse_session_fd(session), POLLIN, 0};
    fcntl(device.fd, F_SETFL, O_NONBLOCK);
    while (!fuse_session_exited(session)) {
        int64_t wait = 100000000;
        if (!list_empty(&calls))
            wait = CONTAINER_OF(calls.next, struct call, link)->due - clock_ns(CLOCK_MONOTONIC);
        ppoll(&device, 1, &(struct timespec){0, MIN(MAX(wait, 0), 100000000)}, NULL);
        while (fuse_session_receive_buf(session, &message) > 0)
            fuse_session_process_buf(session, &message);
        answer_those_due(&held);
        answer_those_due(&calls);
    }
    free(message.mem);
}

int main(int argc, char **argv)
{
    static const struct fuse_lowlevel_ops operations = {
        .init = on_init,
        .lookup = on_lookup,
        .getattr = on_getattr,
        .open = on_open,
        .read = on_read,
        .flush = on_flush,
        .readdir = on_readdir,
    };
    if (argc != 4 || stat(top.path = argv[1], &top.status) < 0) {
        fputs("Usage: slow_mount FOLDER MOUNTPOINT MICROSECONDS\n", stderr);
        return 2;
    }
    latency_ns = 1000 * strtoll(argv[3], NULL, 10);
    struct fuse_args arguments = FUSE_ARGS_INIT(2, ((char *[]){argv[0], "-oro", NULL}));
    struct fuse_session *session =
        fuse_session_new(&arguments, &operations, sizeof(operations), NULL);
    if (!session || fuse_set_signal_handlers(session) < 0 ||
        fuse_session_mount(session, argv[2]) < 0)
        return 1;
    signal(SIGUSR1, on_signal);
    signal(SIGUSR2, on_signal);
    puts("ready");
    fflush(stdout);
    serve(session);
    fuse_session_unmount(session);
    printf("%u\n", most_waiting);
    return 0;
}
