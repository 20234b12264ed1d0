/* Reads the STANDIN_ variables that describe the machine. */
#include "tests/cuda_driver/driver.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void die(const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "CUDA stand-in: %s\n", text);
    _exit(70);
}

void *must_allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        die("cannot allocate %zu bytes", size);
    return memory;
}

/* SplitMix64's output function. */
uint64_t scramble(uint64_t value)
{
    value += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

static uint64_t number(const char *name, uint64_t fallback, uint64_t limit)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return fallback;
    char *end;
    unsigned long long value = strtoull(text, &end, 10);
    if (*end || value > limit)
        die("%s=%s is not a number from 0 to %llu", name, text, (unsigned long long)limit);
    return value;
}

static unsigned gpu_set(const char *name)
{
    const char *text = getenv(name);
    unsigned set = 0;
    for (const char *p = text; p && *p; p += p[1] ? 2 : 1) {
        if (*p < '0' || *p >= '0' + MAX_GPUS || (p[1] && p[1] != ','))
            die("%s=%s is not a list of GPU numbers", name, text);
        set |= 1U << (*p - '0');
    }
    return set;
}

void settings_read(struct settings *settings)
{
    const char *folder = getenv("STANDIN_DIR");
    free((void *)settings->folder);
    *settings = (struct settings){
        .folder = folder && *folder ? realpath(folder, NULL) : NULL,
        .gpus = number("STANDIN_GPUS", 1, MAX_GPUS),
        .version = number("STANDIN_VERSION", STANDIN_VERSION, 99990),
        .capability = number("STANDIN_CAPABILITY", 90, 999),
        .capacity = number("STANDIN_MEMORY", 8ULL << 30, 1ULL << 40),
        .granularity = number("STANDIN_GRANULARITY", 2 << 20, 1 << 30),
        .delay_us = number("STANDIN_DELAY_US", 2000, 3600000000),
        .seed = number("STANDIN_SEED", 0, UINT64_MAX),
        .exclusive = gpu_set("STANDIN_EXCLUSIVE"),
        .prohibited = gpu_set("STANDIN_PROHIBITED"),
        .no_vmm = gpu_set("STANDIN_NO_VMM"),
        .no_export = gpu_set("STANDIN_NO_EXPORT"),
    };
    if (folder && *folder && !settings->folder)
        die("STANDIN_DIR=%s: %m", folder);
    uint64_t granularity = settings->granularity;
    if (granularity < (uint64_t)getpagesize() || (granularity & (granularity - 1)))
        die("STANDIN_GRANULARITY must be a power of two, and at least a page");
}
