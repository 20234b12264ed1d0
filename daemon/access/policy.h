/* Who may read which folders and use which GPUs, and how much each user may take. A policy is built
 * by one thread and never changes after policy_open(). A reload makes a new one, and streams keep
 * the one that they opened under. */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "proto/error.h"
#include "proto/gpu_id.h"

#define MAX_ROOTS 64
#define MAX_GPU_RULES 64
#define MAX_AUDIENCE 32

/* A process on the other end of a socket, as the kernel saw it connect. */
struct credentials {
    pid_t pid;
    uid_t uid;
    gid_t *groups; /* the primary one included */
    size_t group_count;
};

struct audience {
    bool everyone;
    unsigned count;
    gid_t groups[MAX_AUDIENCE];
};

struct policy_root {
    char path[PATH_MAX]; /* after policy_open(), with no symbolic link in it */
    int fd;              /* -1 if it could not be opened */
    struct audience audience;
};

struct gpu_rule {
    struct gpu_id id;
    struct audience audience;
};

/* For each user. */
struct limits {
    uint64_t connections, streams;
    uint64_t memory, memory_percent; /* of the rings; one of them is 0 */
};

struct policy {
    _Atomic unsigned users;
    bool confined; /* nothing is read but beneath the roots */
    unsigned root_count, gpu_count;
    struct policy_root roots[MAX_ROOTS];
    struct gpu_rule gpus[MAX_GPU_RULES];
    struct audience other_gpus;
    struct limits limits;
};

/* With the defaults of a shared daemon, or of one that serves only its own user. */
struct policy *policy_new(bool shared);
struct policy *policy_ref(struct policy *policy);
void policy_unref(struct policy *policy); /* takes NULL */

static inline void policy_unref_at(struct policy **policy)
{
    policy_unref(*policy);
}
#define AUTO_POLICY __attribute__((cleanup(policy_unref_at)))

/* Returns the new root's audience, which is empty, or NULL. */
struct audience *policy_add_root(struct policy *policy, const char *path, struct error *err);

/* The same for "default" or a UUID as nvidia-smi writes it. */
struct audience *policy_add_gpu(struct policy *policy, const char *name, struct error *err);

/* Adds "*", or groups by name or number with commas or spaces between. A name in quotes
 * may have those. May block. */
int audience_add(struct audience *audience, const char *text, struct error *err);

/* Opens the roots. One that cannot be opened in a few seconds is logged and left closed. */
int policy_open(struct policy *policy, struct error *err);

/* The superuser, and the daemon's own user. */
bool is_administrator(uid_t uid);

bool policy_allows_gpu(const struct policy *policy, const struct credentials *who,
                       const struct gpu_id *gpu);

/* The roots that are open to a client, as bits. */
uint64_t policy_roots_for(const struct policy *policy, const struct credentials *who);

/* What follows `folder` in `path`, which is "" if they are equal, or NULL. Both are absolute. */
const char *path_beneath(const char *folder, const char *path);
