/* Reads a fuzzer's input as a script, and damages files as it says. */
#pragma once

#include <fcntl.h>
#include <stdio.h>

#include "proto/base.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct input {
    const uint8_t *next, *end;
};

static inline uint32_t take(struct input *script, int bytes)
{
    uint32_t value = 0;
    while (bytes-- > 0)
        value = value << 8 | (script->next < script->end ? *script->next++ : 0);
    return value;
}

static inline void require(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "%s\n", what);
    abort();
}

static inline size_t bytes_left(const struct input *script)
{
    return script->end - script->next;
}

/* Small offsets are the likeliest, since the numbers that matter most come first. */
static inline off_t take_offset(struct input *script)
{
    uint32_t offset = take(script, 2);
    return offset >> take(script, 1) % 16;
}

static inline void overwrite(const char *path, struct input *script)
{
    off_t offset = take_offset(script);
    size_t size = take(script, 1) % 32;
    size = MIN(size, bytes_left(script));
    AUTO_CLOSE int fd = open(path, O_WRONLY);
    if (fd >= 0)
        require(pwrite(fd, script->next, size, offset) >= 0, "cannot damage the file");
    script->next += size;
}

/* Puts well-formed slots and records where they do not belong. */
static inline void transplant(const char *path, struct input *script)
{
    uint8_t bytes[2048];
    off_t from = take_offset(script) * 8, to = take_offset(script) * 8;
    AUTO_CLOSE int fd = open(path, O_RDWR);
    ssize_t got = pread(fd, bytes, take(script, 1) * 8, from);
    if (got > 0)
        require(pwrite(fd, bytes, got, to) >= 0, "cannot damage the file");
}
