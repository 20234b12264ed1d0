/* The roots that are open to one client, and the only way in which a confined daemon opens that
 * client's files: the kernel resolves each name beneath a root's descriptor. Any thread. */
#pragma once

#include <liburing.h> /* for struct open_how, which some of its builds define by themselves */
#include <limits.h>

#include "daemon/access/policy.h"

/* The errno of a path that does not end at something readable beneath one of the roots. Nothing
 * more is told of it. */
#define EOUTSIDE EXDEV
#define OUTSIDE_TEXT \
    "outside the roots that this daemon may read for you, closed to its account, or a broken link"

struct permit {
    struct policy *policy; /* NULL if anything may be read */
    uint64_t roots;
};

struct permit permit_for(struct policy *policy, const struct credentials *who);
struct permit permit_copy(struct permit permit);
void permit_clear(struct permit *permit);

/* Whether the kernel has openat2(). */
int permit_probe(struct error *err);

/* The arguments of an openat2(). */
struct beneath {
    int folder;
    const char *name; /* within the path that was asked for */
    struct open_how how;
};

/* False if the absolute path does not begin with a root. If it does, the call may still fail with
 * EXDEV or EAGAIN, at a link or a ".." that passes outside; permit_open() then decides. */
bool permit_locate(struct permit permit, const char *path, int flags, struct beneath *beneath);

/* Like open(), for an absolute path. */
int permit_open(struct permit permit, const char *path, int flags);

/* The root that this path begins with, if that has been replaced or mounted over since it was
 * opened, so that its name and its descriptor are different folders. Else NULL. */
const char *permit_stale_root(struct permit permit, const char *path);

/* Whether one of the roots lies beneath this folder. */
bool permit_has_beneath(struct permit permit, const char *folder);

/* Where the kernel says that an open file lies. */
bool path_of_descriptor(int fd, char path[PATH_MAX]);
