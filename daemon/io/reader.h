/* Reads a job's files together, through io_uring or with pread. One reader per worker. */
#pragma once

#include <liburing.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "daemon/dataset/root.h"

#define READER_DEPTH 32

/* The failures of an open or a read that are not errno values. */
enum {
    READ_NOT_REGULAR = -1,
    READ_ENDED_EARLY = -2,
};

struct file {
    const char *name;   /* the caller's */
    int fd;             /* -1 when closed */
    int failure;        /* 0, or the first errno or READ_ value that it met */
    struct stat status; /* of the descriptor, so it describes the bytes that are read */
    bool watched;       /* the caller's: examine it again after each read */
    struct stat latest; /* what that found */
};

struct read {
    struct file *file;
    uint8_t *data;
    uint64_t offset, size;
};

struct reader {
    struct io_uring ring;
    bool has_ring;
    bool remote; /* every call is a round trip, so even opens and closes should overlap */
    bool plain;  /* the files lie on a tmpfs, whose every read io_uring would hand to a thread */
    _Atomic(const char *) awaited; /* the name of a file that the present call is waiting for */
};

/* Whether this process can use io_uring for files. The error says why not. */
int reader_probe(struct error *err);

/* Falls back on pread if this ring cannot be made. */
void reader_init(struct reader *reader, bool use_io_uring);
void reader_clear(struct reader *reader);

/* Opens regular files by name, relative to the root. Never waits for a FIFO or a device. */
void reader_open(struct reader *reader, const struct root *root, struct file *const *files,
                 size_t count);

/* Returns when every read is whole, or its file has a failure. Uses up `reads`. */
void reader_read(struct reader *reader, struct read *reads, size_t count);

void reader_close(struct reader *reader, struct file *const *files, size_t count);

/* Turns `failure` into ERROR_SAMPLE if it is the file's fault (absence, permissions, kind), and
 * into another error if trying again may help. */
int file_error(const struct file *file, struct error *err);
