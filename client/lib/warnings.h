/* Warnings that wait for the program to take them, since the library never prints. Zeroed, it is
 * empty. A program that never takes them costs a bounded amount of memory. */
#pragma once

#include "proto/base.h"

#define MAX_WARNINGS 512

struct warnings {
    char *waiting[MAX_WARNINGS];
    unsigned first, count;
    char *taken;
};

/* False if there was no room. */
bool warnings_add(struct warnings *warnings, const char *format, ...) PRINTF_LIKE(2);

/* The oldest, valid until the next call, or NULL. */
const char *warnings_take(struct warnings *warnings);

void warnings_clear(struct warnings *warnings);
