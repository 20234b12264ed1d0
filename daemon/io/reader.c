#include "daemon/io/reader.h"

#include <fcntl.h>
#include <string.h>

#define OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)
#define OPENS_AT_ONCE 8
#define MAX_READ (1 << 30)
#define NOT_RUN INT_MIN
#define LOOK_AGAIN_NS 250000000 /* at which of a job's requests are still out */

int reader_probe(struct error *err)
{
    struct io_uring ring;
    errno = -io_uring_queue_init(2, &ring, 0);
    if (errno)
        return error_with_errno(err, ERROR_UNSUPPORTED, "the kernel refuses io_uring");
    struct io_uring_probe *probe = io_uring_get_probe_ring(&ring);
    bool usable = probe && io_uring_opcode_supported(probe, IORING_OP_OPENAT2) &&
                  io_uring_opcode_supported(probe, IORING_OP_READ) &&
                  io_uring_opcode_supported(probe, IORING_OP_CLOSE);
    io_uring_free_probe(probe);
    /* A filter of system calls may allow a ring to be made and not to be used. */
    io_uring_prep_nop(io_uring_get_sqe(&ring));
    int submitted = io_uring_submit(&ring);
    io_uring_queue_exit(&ring);
    errno = -submitted;
    if (submitted < 0)
        return error_with_errno(err, ERROR_UNSUPPORTED, "the kernel refuses io_uring");
    return usable ? 0 : error_set(err, ERROR_UNSUPPORTED, "io_uring needs Linux 5.6 or later");
}

void reader_init(struct reader *reader, bool use_io_uring)
{
    reader->has_ring = use_io_uring && io_uring_queue_init(READER_DEPTH, &reader->ring, 0) == 0;
}

void reader_clear(struct reader *reader)
{
    if (reader->has_ring)
        io_uring_queue_exit(&reader->ring);
    reader->has_ring = false;
}

static bool uses_ring(const struct reader *reader)
{
    return reader->has_ring && !reader->plain;
}

static void await(struct reader *reader, const char *name)
{
    atomic_store_explicit(&reader->awaited, name, memory_order_release);
}

/* Requests that are queued together. Each has its number as its user data. */
struct wave {
    size_t count;
    const char *names[READER_DEPTH]; /* NULL unless it is queued or under way */
    int results[READER_DEPTH];
};

static void wave_init(struct wave *wave)
{
    *wave = (struct wave){0};
    for (size_t i = 0; i < READER_DEPTH; i++)
        wave->results[i] = NOT_RUN;
}

static void wave_add(struct wave *wave, struct io_uring_sqe *request, size_t number,
                     const struct file *file)
{
    request->user_data = number;
    wave->names[number] = file->name;
    wave->count++;
}

static void await_first(struct reader *reader, const struct wave *wave)
{
    size_t first = 0;
    while (first < READER_DEPTH - 1 && !wave->names[first])
        first++;
    await(reader, wave->names[first]);
}

/* Requests that the kernel would not take keep the result NOT_RUN, and the ring is given up: the
 * plain calls do them and all later ones. */
static void wave_run(struct reader *reader, struct wave *wave)
{
    if (wave->count == 0)
        return;
    struct __kernel_timespec pause = {.tv_nsec = LOOK_AGAIN_NS};
    bool can_time_out = reader->ring.features & IORING_FEAT_EXT_ARG;
    await_first(reader, wave);
    int submitted = io_uring_submit(&reader->ring);
    /* The kernel may still write to the buffers, so there is no leaving on an error. */
    for (int left = submitted; left > 0;) {
        struct io_uring_cqe *completion;
        if (io_uring_peek_cqe(&reader->ring, &completion) < 0) {
            await_first(reader, wave);
            io_uring_wait_cqes(&reader->ring, &completion, left, can_time_out ? &pause : NULL,
                               NULL);
            continue;
        }
        wave->results[completion->user_data] = completion->res;
        wave->names[completion->user_data] = NULL;
        io_uring_cqe_seen(&reader->ring, completion);
        left--;
    }
    if (submitted != (int)wave->count)
        reader_clear(reader);
}

/* O_NONBLOCK is dropped again, since some kernels would answer uncached reads with EAGAIN. */
static void check_opened(struct file *file, int result)
{
    file->fd = MAX(result, -1);
    file->failure = result < 0 ? -result : 0;
    if (file->failure)
        return;
    if (fstat(file->fd, &file->status) < 0 || fcntl(file->fd, F_SETFL, 0) < 0)
        file->failure = errno;
    else if (!S_ISREG(file->status.st_mode))
        file->failure = READ_NOT_REGULAR;
    file->latest = file->status;
}

/* What the kernel reads of a confined open, until it has been submitted. */
struct confined_open {
    char path[PATH_MAX];
    struct beneath beneath;
};

/* NULL if only the plain call can open it. */
static struct io_uring_sqe *queue_open(struct reader *reader, const struct root *root,
                                       const char *name, struct confined_open *confined)
{
    struct beneath *beneath = &confined->beneath;
    if (root->permit.policy && (!root_path_of(root, name, confined->path) ||
                                !permit_locate(root->permit, confined->path, OPEN_FLAGS, beneath)))
        return NULL;
    struct io_uring_sqe *request = io_uring_get_sqe(&reader->ring);
    if (root->permit.policy)
        io_uring_prep_openat2(request, beneath->folder, beneath->name, &beneath->how);
    else
        io_uring_prep_openat(request, root->fd, name, OPEN_FLAGS, 0);
    request->flags |= reader->remote ? IOSQE_ASYNC : 0; /* else a cached name opens in line */
    return request;
}

static void open_some(struct reader *reader, const struct root *root, struct file *const *files,
                      size_t count)
{
    struct confined_open confined[OPENS_AT_ONCE];
    struct wave wave;
    wave_init(&wave);
    for (size_t i = 0; i < count && uses_ring(reader); i++) {
        struct io_uring_sqe *request = queue_open(reader, root, files[i]->name, &confined[i]);
        if (request)
            wave_add(&wave, request, i, files[i]);
    }
    wave_run(reader, &wave);
    for (size_t i = 0; i < count; i++) {
        int result = wave.results[i];
        await(reader, files[i]->name);
        /* With O_NONBLOCK, io_uring gives up on a name that is not cached, where openat waits. A
         * link that leaves its root may yet end in one, which only the plain call can tell. */
        if (result == NOT_RUN || result == -EAGAIN || (root->permit.policy && result < 0)) {
            int fd = root_open_file(root, files[i]->name, OPEN_FLAGS);
            result = fd < 0 ? -errno : fd;
        }
        check_opened(files[i], result);
    }
}

void reader_open(struct reader *reader, const struct root *root, struct file *const *files,
                 size_t count)
{
    for (size_t first = 0; first < count; first += OPENS_AT_ONCE)
        open_some(reader, root, files + first, MIN(count - first, OPENS_AT_ONCE));
}

static void advance(struct read *read, ssize_t result)
{
    if (result > 0) {
        read->data += result;
        read->offset += result;
        read->size -= result;
    } else if (result != -EINTR && result != -EAGAIN && result != NOT_RUN) {
        read->file->failure = result == 0 ? READ_ENDED_EARLY : (int)-result;
    }
}

static bool unfinished(const struct read *read)
{
    return read->size > 0 && !read->file->failure;
}

static void read_together(struct reader *reader, struct read *reads, size_t count)
{
    struct wave wave;
    wave_init(&wave);
    for (size_t i = 0; i < count; i++) {
        if (!unfinished(&reads[i]))
            continue;
        struct io_uring_sqe *request = io_uring_get_sqe(&reader->ring);
        io_uring_prep_read(request, reads[i].file->fd, reads[i].data, MIN(reads[i].size, MAX_READ),
                           reads[i].offset);
        wave_add(&wave, request, i, reads[i].file);
    }
    wave_run(reader, &wave);
    for (size_t i = 0; i < count; i++)
        advance(&reads[i], wave.results[i]);
}

void reader_read(struct reader *reader, struct read *reads, size_t count)
{
    for (size_t first = 0; first < count && uses_ring(reader); first += READER_DEPTH)
        read_together(reader, reads + first, MIN(count - first, READER_DEPTH));
    for (struct read *read = reads; read < reads + count; read++) {
        await(reader, read->file->name);
        while (unfinished(read)) {
            ssize_t got =
                pread(read->file->fd, read->data, MIN(read->size, MAX_READ), (off_t)read->offset);
            advance(read, got < 0 ? -errno : got);
        }
        struct file *file = read->file;
        if (file->watched && !file->failure && fstat(file->fd, &file->latest) < 0)
            file->failure = errno;
    }
}

static void close_together(struct reader *reader, struct file *const *files, size_t count)
{
    struct wave wave;
    wave_init(&wave);
    for (size_t i = 0; i < count; i++) {
        if (files[i]->fd < 0)
            continue;
        struct io_uring_sqe *request = io_uring_get_sqe(&reader->ring);
        io_uring_prep_close(request, files[i]->fd);
        wave_add(&wave, request, i, files[i]);
    }
    wave_run(reader, &wave);
    for (size_t i = 0; i < count; i++)
        if (wave.results[i] != NOT_RUN)
            files[i]->fd = -1;
}

void reader_close(struct reader *reader, struct file *const *files, size_t count)
{
    for (size_t first = 0; reader->remote && first < count && reader->has_ring;
         first += READER_DEPTH)
        close_together(reader, files + first, MIN(count - first, READER_DEPTH));
    for (size_t i = 0; i < count; i++) {
        await(reader, files[i]->name);
        close_fd(&files[i]->fd);
    }
}

int file_error(const struct file *file, struct error *err)
{
    switch (file->failure) {
    case READ_NOT_REGULAR:
    case ENXIO: /* a socket, or a device with no driver */
    case ENODEV:
        return error_set(err, ERROR_SAMPLE, "not a regular file");
    case EOUTSIDE:
        return error_set(err, ERROR_SAMPLE, OUTSIDE_TEXT);
    case READ_ENDED_EARLY:
        return error_set(err, ERROR_SYSTEM, "the file became shorter while it was read");
    case ENOENT:
    case ENOTDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case EACCES:
    case EPERM:
        errno = file->failure;
        return error_with_errno(err, ERROR_SAMPLE, "cannot open the file");
    default:
        errno = file->failure;
        return error_from_errno(err, "cannot read the file");
    }
}
