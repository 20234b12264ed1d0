/* What the memory cache and the disk cache have in common. Both keep blobs under keys that hash all
 * that their content depends on, so an entry is never stale, only unused. A shelf is the entries of
 * one kind for one dataset and recipe: what is listed, cleared and evicted together. */
#pragma once

#include <limits.h>

#include "daemon/cache/identity.h"

/* Changes whenever the same key would stand for other bytes. */
#define CACHE_CONTENT_VERSION 1

enum shelf_kind {
    SHELF_FILES,  /* samples' bytes as they are stored */
    SHELF_PIXELS, /* decoded images */
    SHELF_PREFIX, /* after the steps that begin a transform and are not random */
    SHELF_WINDOW, /* finished samples, for other streams that are about to want them */
    SHELF_KINDS,
};

struct shelf_label {
    struct identity key; /* of the rest, and of the recipe */
    enum shelf_kind kind;
    char root[PATH_MAX];
};

struct shelf_report {
    const struct shelf_label *label;
    uint64_t entries, bytes;
    bool in_use; /* by some stream */
};

typedef void shelf_visitor(void *context, const struct shelf_report *report);

static inline const char *shelf_kind_name(enum shelf_kind kind)
{
    return (const char *[]){"files", "pixels", "prefix", "window", "unknown"}[kind];
}
