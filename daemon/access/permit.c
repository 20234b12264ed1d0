#include "daemon/access/permit.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#ifndef SYS_openat2
#define SYS_openat2 437
#endif
#ifndef RESOLVE_BENEATH
#define RESOLVE_NO_MAGICLINKS 0x02
#define RESOLVE_BENEATH 0x08
#endif

struct permit permit_for(struct policy *policy, const struct credentials *who)
{
    if (!policy->confined)
        return (struct permit){0};
    return (struct permit){policy_ref(policy), policy_roots_for(policy, who)};
}

struct permit permit_copy(struct permit permit)
{
    if (permit.policy)
        policy_ref(permit.policy);
    return permit;
}

void permit_clear(struct permit *permit)
{
    policy_unref(TAKE(permit->policy));
}

static int open_how(int folder, const char *name, struct open_how how)
{
    return (int)TEMP_FAILURE_RETRY(syscall(SYS_openat2, folder, name, &how, sizeof(how)));
}

static int open_anywhere(const char *path)
{
    return open_how(
        AT_FDCWD, path,
        (struct open_how){.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS});
}

int permit_probe(struct error *err)
{
    AUTO_CLOSE int fd = open_anywhere("/");
    if (fd < 0)
        return error_with_errno(err, ERROR_UNSUPPORTED,
                                "roots need the system call openat2, of Linux 5.6 or later");
    return 0;
}

static const struct policy_root *root_above(struct permit permit, const char *path)
{
    for (uint64_t left = permit.roots; left; left &= left - 1) {
        const struct policy_root *root = &permit.policy->roots[__builtin_ctzll(left)];
        if (path_beneath(root->path, path))
            return root;
    }
    return NULL;
}

bool permit_locate(struct permit permit, const char *path, int flags, struct beneath *beneath)
{
    const struct policy_root *root = root_above(permit, path);
    if (!root)
        return false;
    const char *name = path_beneath(root->path, path);
    *beneath = (struct beneath){
        root->fd,
        *name ? name : ".",
        {.flags = flags, .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS},
    };
    return true;
}

const char *permit_stale_root(struct permit permit, const char *path)
{
    struct stat named, opened;
    const struct policy_root *root = root_above(permit, path);
    if (!root || (stat(root->path, &named) == 0 && fstat(root->fd, &opened) == 0 &&
                  named.st_dev == opened.st_dev && named.st_ino == opened.st_ino))
        return NULL;
    return root->path;
}

bool permit_has_beneath(struct permit permit, const char *folder)
{
    for (uint64_t left = permit.roots; left; left &= left - 1)
        if (path_beneath(folder, permit.policy->roots[__builtin_ctzll(left)].path))
            return true;
    return false;
}

bool path_of_descriptor(int fd, char path[PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[MAX(length, 0)] = 0;
    return length > 0 && length < PATH_MAX - 1;
}

/* Fails with EOUTSIDE where a link or a ".." leaves the root, even if it would come back. */
static int open_beneath(struct permit permit, const char *path, int flags)
{
    struct beneath beneath;
    bool located = permit_locate(permit, path, flags, &beneath);
    int fd = located ? open_how(beneath.folder, beneath.name, beneath.how) : -1;
    if (fd < 0 && (!located || errno == EACCES))
        errno = EOUTSIDE;
    return fd;
}

/* Finding where the path ends opens nothing for reading, and is only a hint: whatever changes
 * meanwhile, the second attempt is confined like the first. */
int permit_open(struct permit permit, const char *path, int flags)
{
    int fd = open_beneath(permit, path, flags);
    if (fd >= 0 || (errno != EOUTSIDE && errno != EAGAIN))
        return fd;
    char real[PATH_MAX];
    AUTO_CLOSE int end = open_anywhere(path);
    if (end >= 0 && path_of_descriptor(end, real))
        return open_beneath(permit, real, flags);
    if (errno != EMFILE && errno != ENFILE && errno != ENOMEM)
        errno = EOUTSIDE;
    return -1;
}
