/* Opening a policy's roots, any of which may lie on a mount that never answers. */
#include <fcntl.h>
#include <string.h>

#include "daemon/access/policy.h"
#include "daemon/system/log.h"
#include "daemon/system/thread.h"

#define PATIENCE_SECONDS 5

/* The thread's and its starter's, and freed by whichever is done with it last. */
struct attempt {
    _Atomic bool half_done;
    pthread_t thread;
    int fd, failure;
    char path[PATH_MAX], real[PATH_MAX];
};

static void let_go(struct attempt *attempt)
{
    if (!atomic_exchange(&attempt->half_done, true))
        return;
    close_fd(&attempt->fd);
    free(attempt);
}

/* Opened for reading, so that a root that Landlock or the file modes close to us is seen now. */
static void *try_to_open(void *argument)
{
    struct attempt *attempt = argument;
    if (realpath(attempt->path, attempt->real))
        attempt->fd = open(attempt->real, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    else
        memcpy(attempt->real, attempt->path, PATH_MAX);
    attempt->failure = errno;
    let_go(attempt);
    return NULL;
}

static struct attempt *begin(const struct policy_root *root, struct error *err)
{
    AUTO_FREE struct attempt *attempt = calloc(1, sizeof(*attempt));
    if (!attempt) {
        error_format(err, ERROR_MEMORY, 0, "out of memory");
        return NULL;
    }
    attempt->fd = -1;
    snprintf(attempt->path, PATH_MAX, "%s", root->path);
    return thread_start(&attempt->thread, "root", try_to_open, attempt, err) < 0 ? NULL
                                                                                 : TAKE(attempt);
}

static void finish(struct attempt *attempt, struct policy_root *root, const struct timespec *end)
{
    if (pthread_timedjoin_np(attempt->thread, NULL, end) != 0) {
        pthread_detach(attempt->thread);
        log_line("%s is not served: it has not answered in %d seconds", root->path,
                 PATIENCE_SECONDS);
    } else {
        memcpy(root->path, attempt->real, PATH_MAX);
        if ((root->fd = take_fd(&attempt->fd)) < 0)
            log_line("%s is not served: %s%s", root->path, strerror(attempt->failure),
                     attempt->failure == EACCES
                         ? " (a root that is new since the start needs a restart)"
                         : "");
    }
    let_go(attempt);
}

/* The outer root's groups could read the inner one, whatever that says. */
static int check_overlap(const struct policy *policy, struct error *err)
{
    const struct policy_root *roots = policy->roots, *end = roots + policy->root_count;
    for (const struct policy_root *outer = roots; outer < end; outer++)
        for (const struct policy_root *inner = roots; inner < end; inner++)
            if (inner != outer && path_beneath(outer->path, inner->path))
                return error_set(err, ERROR_ARGUMENT,
                                 "the root %s lies within the root %s; roots must not overlap",
                                 inner->path, outer->path);
    return 0;
}

int policy_open(struct policy *policy, struct error *err)
{
    struct attempt *attempts[MAX_ROOTS];
    unsigned begun = 0;
    while (begun < policy->root_count && (attempts[begun] = begin(&policy->roots[begun], err)))
        begun++;
    const struct timespec end = {time(NULL) + 1 + PATIENCE_SECONDS, 0};
    for (unsigned i = 0; i < begun; i++)
        finish(attempts[i], &policy->roots[i], &end);
    return begun < policy->root_count ? -1 : check_overlap(policy, err);
}
