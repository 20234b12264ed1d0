/* What top shows: the daemon, a table of trainers, and each one's details and verdict. */
#pragma once

#include "client/ctl/drives.h"
#include "client/ctl/members.h"
#include "client/ctl/page.h"

struct view {
    json_object *status;  /* NULL if the daemon did not answer, and `problem` says why */
    json_object *earlier; /* the same daemon's status a moment before, or NULL */
    struct error problem;
    struct drives drives;
    size_t chosen; /* the stream whose details come first */
};

/* A page that redraws gets what fits on it, around the chosen stream. Any other gets everything. */
void view_draw(const struct view *view, struct page *page);
