#include "proto/frame.h"

#include <endian.h>
#include <string.h>
#include <sys/socket.h>

#define FIRST_CAPACITY (16 * KIB)

struct header {
    uint32_t size, fd_count;
};

struct outgoing {
    struct outgoing *next;
    size_t size, sent;
    int fds[FRAME_MAX_FDS]; /* until they are sent */
    unsigned fd_count;
    uint8_t data[];
};

union control {
    struct cmsghdr alignment;
    char bytes[CMSG_SPACE(FRAME_MAX_FDS * sizeof(int))];
};

void frame_close(struct frame *frame)
{
    for (unsigned i = 0; i < FRAME_MAX_FDS; i++)
        close_fd(&frame->fds[i]);
}

static int socket_error(struct error *err)
{
    if (errno == EPIPE || errno == ECONNRESET)
        return error_set(err, ERROR_DAEMON, "the connection was closed");
    return error_from_errno(err, "cannot use the socket");
}

/* The buffer grows with the bytes that arrive, never with the size that a peer announces. */
static int make_room(struct frame_reader *reader, struct error *err)
{
    if (reader->start > 0) {
        memmove(reader->buffer, reader->buffer + reader->start, reader->end - reader->start);
        reader->end -= reader->start;
        reader->start = 0;
    }
    if (reader->end < reader->capacity)
        return 0;
    size_t capacity = MAX(FIRST_CAPACITY, 2 * reader->capacity);
    capacity = MIN(capacity, sizeof(struct header) + FRAME_MAX_SIZE);
    uint8_t *buffer = realloc(reader->buffer, capacity);
    if (!buffer)
        return error_no_memory(err);
    reader->buffer = buffer;
    reader->capacity = capacity;
    return 0;
}

static int keep_fds(struct frame_reader *reader, struct msghdr *message, struct error *err)
{
    bool too_many = false;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t i = 0; i < (part->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
            AUTO_CLOSE int fd = -1;
            memcpy(&fd, CMSG_DATA(part) + i * sizeof(int), sizeof(int));
            if (reader->fd_count < COUNT_OF(reader->fds))
                reader->fds[reader->fd_count++] = take_fd(&fd);
            else
                too_many = true;
        }
    }
    if (too_many)
        return error_set(err, ERROR_PROTOCOL, "more descriptors came than the frames declare");
    if (message->msg_flags & MSG_CTRUNC)
        return error_set(err, ERROR_SYSTEM,
                         "a descriptor was lost on its way: too many were sent, or too many files "
                         "are open (see ulimit -n)");
    return 0;
}

int frame_reader_fill(struct frame_reader *reader, int socket, struct error *err)
{
    if (make_room(reader, err) < 0)
        return -1;
    union control control;
    struct iovec space = {reader->buffer + reader->end, reader->capacity - reader->end};
    struct msghdr message = {.msg_iov = &space,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    ssize_t got = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (got == 0)
        errno = EPIPE;
    if (got <= 0)
        return socket_error(err);
    reader->end += got;
    return keep_fds(reader, &message, err) < 0 ? -1 : 1;
}

int frame_reader_next(struct frame_reader *reader, struct frame *frame, struct error *err)
{
    struct header header;
    size_t waiting = reader->end - reader->start;
    if (waiting == 0 && reader->fd_count > 0)
        return error_set(err, ERROR_PROTOCOL, "a descriptor came that no frame declares");
    if (waiting < sizeof(header))
        return 0;

    memcpy(&header, reader->buffer + reader->start, sizeof(header));
    uint32_t size = le32toh(header.size), fd_count = le32toh(header.fd_count);
    if (size > FRAME_MAX_SIZE)
        return error_set(err, ERROR_PROTOCOL, "a frame of %u bytes is over the limit of %u", size,
                         (unsigned)FRAME_MAX_SIZE);
    if (fd_count > MIN(FRAME_MAX_FDS, reader->fd_count))
        return error_set(err, ERROR_PROTOCOL, "a frame declares %u descriptors, but %u came",
                         fd_count, reader->fd_count);
    if (waiting - sizeof(header) < size)
        return 0;

    *frame = (struct frame)FRAME_INIT;
    frame->data = reader->buffer + reader->start + sizeof(header);
    frame->size = size;
    reader->start += sizeof(header) + size;
    memcpy(frame->fds, reader->fds, fd_count * sizeof(int));
    reader->fd_count -= fd_count;
    memmove(reader->fds, reader->fds + fd_count, reader->fd_count * sizeof(int));
    return 1;
}

void frame_reader_clear(struct frame_reader *reader)
{
    for (unsigned i = 0; i < reader->fd_count; i++)
        close_fd(&reader->fds[i]);
    free(reader->buffer);
    *reader = (struct frame_reader){0};
}

static void close_fds(struct outgoing *frame)
{
    while (frame->fd_count > 0)
        close_fd(&frame->fds[--frame->fd_count]);
}

int frame_writer_push(struct frame_writer *writer, const ProtobufCMessage *message, int fd,
                      struct error *err)
{
    return frame_writer_push_all(writer, message, &fd, fd >= 0, err);
}

int frame_writer_push_all(struct frame_writer *writer, const ProtobufCMessage *message,
                          const int *fds, unsigned count, struct error *err)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    struct header header = {htole32(size), htole32(count)};
    struct outgoing head = {.size = sizeof(header) + size, .fd_count = count};
    for (unsigned i = 0; i < count; i++)
        head.fds[i] = fds[i];
    struct outgoing *frame = size > FRAME_MAX_SIZE ? NULL : malloc(sizeof(head) + head.size);
    if (!frame) {
        close_fds(&head);
        if (size <= FRAME_MAX_SIZE)
            return error_no_memory(err);
        return error_set(err, ERROR_ARGUMENT, "a message of %zu bytes is over the limit of %u",
                         size, (unsigned)FRAME_MAX_SIZE);
    }
    *frame = head;
    memcpy(frame->data, &header, sizeof(header));
    protobuf_c_message_pack(message, frame->data + sizeof(header));
    *(writer->first ? &writer->last->next : &writer->first) = frame;
    writer->last = frame;
    return 0;
}

static ssize_t send_some(struct outgoing *frame, int socket)
{
    union control control = {0};
    struct iovec rest = {frame->data + frame->sent, frame->size - frame->sent};
    struct msghdr message = {.msg_iov = &rest, .msg_iovlen = 1};
    size_t fds_size = frame->fd_count * sizeof(int);
    if (fds_size > 0) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fds_size);
        control.alignment.cmsg_len = CMSG_LEN(fds_size);
        control.alignment.cmsg_level = SOL_SOCKET;
        control.alignment.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), frame->fds, fds_size);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL));
}

static void drop_first(struct frame_writer *writer)
{
    struct outgoing *frame = writer->first;
    writer->first = frame->next;
    close_fds(frame);
    free(frame);
}

int frame_writer_flush(struct frame_writer *writer, int socket, struct error *err)
{
    while (writer->first) {
        struct outgoing *frame = writer->first;
        ssize_t sent = send_some(frame, socket);
        if (sent < 0)
            return errno == EAGAIN ? 0 : socket_error(err);
        close_fds(frame);
        frame->sent += sent;
        if (frame->sent == frame->size)
            drop_first(writer);
    }
    return 0;
}

void frame_writer_clear(struct frame_writer *writer)
{
    while (writer->first)
        drop_first(writer);
}
