/* Numbers as people read them. Each is returned by value, so several fit in one printf. */
#pragma once

#include "proto/base.h"

struct figure {
    char text[32];
};

struct figure figure_count(double count);    /* 12,345 */
struct figure figure_bytes(double bytes);    /* 1.5 GiB, 294 MiB */
struct figure figure_percent(double part);   /* 42% */
struct figure figure_clock(int64_t seconds); /* 1:02:03 */
