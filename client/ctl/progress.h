/* How far the daemon has come through a dataset, on stderr. A terminal gets one line, drawn again
 * and again; a log gets a new one now and then. */
#pragma once

#include "proto/base.h"

struct display {
    uint64_t total;
    bool terminal, drawn;
    int64_t started_at, drawn_at;
};

struct display display_start(uint64_t total);
void display_show(struct display *display, uint64_t done);
void display_end(const struct display *display);
