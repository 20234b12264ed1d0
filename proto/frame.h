/* The framing of stoker.proto: messages and their descriptors over a stream socket. Nothing here
 * blocks. Zeroed readers and writers are ready for use. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "proto/error.h"

#define FRAME_MAX_SIZE (4 * MIB)
#define FRAME_MAX_FDS 4

struct frame {
    const uint8_t *data; /* valid until the reader is next filled */
    size_t size;
    int fds[FRAME_MAX_FDS]; /* owned; -1 where there is none */
};

#define AUTO_FRAME __attribute__((cleanup(frame_close)))
#define FRAME_INIT                \
    {                             \
        .fds = { -1, -1, -1, -1 } \
    }

void frame_close(struct frame *frame);

struct frame_reader {
    uint8_t *buffer;
    size_t capacity, start, end;
    int fds[2 * FRAME_MAX_FDS]; /* of the unfinished frame, and of one more read */
    unsigned fd_count;
};

/* Reads once; call it only when no whole frame is waiting. Returns 1, or 0 if nothing had arrived.
 * A peer that has gone is ERROR_DAEMON. */
int frame_reader_fill(struct frame_reader *reader, int socket, struct error *err);

/* Returns 1 with the next frame, or 0 if it is not whole yet. */
int frame_reader_next(struct frame_reader *reader, struct frame *frame, struct error *err);

void frame_reader_clear(struct frame_reader *reader);

struct frame_writer {
    struct outgoing *first, *last;
};

/* Queues a message. Takes over `fd`, which may be -1, and closes it once it is sent. */
int frame_writer_push(struct frame_writer *writer, const ProtobufCMessage *message, int fd,
                      struct error *err);

/* The same with up to FRAME_MAX_FDS descriptors, none of which is -1. */
int frame_writer_push_all(struct frame_writer *writer, const ProtobufCMessage *message,
                          const int *fds, unsigned count, struct error *err);

/* Sends what the socket takes. A peer that has gone is ERROR_DAEMON. */
int frame_writer_flush(struct frame_writer *writer, int socket, struct error *err);

static inline bool frame_writer_pending(const struct frame_writer *writer)
{
    return writer->first != NULL;
}

void frame_writer_clear(struct frame_writer *writer);
