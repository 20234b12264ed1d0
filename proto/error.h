/* A failure and its cause, carried up to the one place that reports it. Functions that take a
 * `struct error` return a negative number exactly when they have filled it. */
#pragma once

#include "proto/base.h"

/* The values are those of ErrorCode in stoker.proto. */
enum error_code {
    ERROR_NONE,
    ERROR_ARGUMENT,
    ERROR_UNSUPPORTED,
    ERROR_DATASET,
    ERROR_SAMPLE,
    ERROR_MEMORY,
    ERROR_SYSTEM,
    ERROR_DAEMON,
    ERROR_PROTOCOL,
    ERROR_DEVICE,
    ERROR_OUTSIDE_ROOTS = 64, /* only the daemon has this; it is sent as ERROR_DATASET */
};

struct error {
    enum error_code code;
    char message[2048];
};

void error_format(struct error *err, enum error_code code, int number, const char *format, ...)
    PRINTF_LIKE(4);
void error_prepend(struct error *err, const char *format, ...) PRINTF_LIKE(2);

/* These are macros so that the compiler and the analyser see the -1. */
#define error_set(err, code, ...) (error_format(err, code, 0, __VA_ARGS__), -1)
/* Adds ": " and the text of errno. */
#define error_with_errno(err, code, ...) (error_format(err, code, errno, __VA_ARGS__), -1)
#define error_from_errno(err, ...) \
    error_with_errno(err, errno == ENOMEM ? ERROR_MEMORY : ERROR_SYSTEM, __VA_ARGS__)
#define error_no_memory(err) error_set(err, ERROR_MEMORY, "out of memory")
/* Says where a failure happened: puts the text and ": " in front of its message. */
#define error_context(err, ...) (error_prepend(err, __VA_ARGS__), -1)
