/* What a daemon makes of this machine. It is asked, since it may live under other rules than we do.
 * If none is running, one is started on a private socket for the occasion. */
#include <dirent.h>
#include <stdio.h>

#include "client/ctl/doctor/doctor.h"
#include "client/ctl/members.h"
#include "client/ctl/verbs.h"
#include "client/lib/link.h"
#include "client/lib/spawn.h"
#include "client/stoker.h"

#define SMALL_BUDGET (512 * MIB)

static void judge_reading(json_object *status)
{
    const char *reason = member_text(status, "io_reason");
    if (strcmp(member_text(status, "io"), "io_uring") == 0)
        finding(FINE, "reading", NULL, "io_uring");
    else if (*reason)
        finding(NOTE, "reading",
                "this costs speed only when files are not in the page cache; allow io_uring in the "
                "container's seccomp profile, or set kernel.io_uring_disabled to 0",
                "pread, because %s", reason);
    else
        finding(NOTE, "reading", "start the daemon without --io pread", "pread, as it was told");
}

static void judge_machine(json_object *status)
{
    bool plain = strcmp(member_text(status, "simd"), "c") == 0;
    finding(plain ? NOTE : FINE, "kernels",
            plain ? "slower than the AVX2 or NEON kernels; leave out --simd, or let the virtual "
                    "machine pass the CPU's features on"
                  : NULL,
            "%s", plain ? "plain C" : member_text(status, "simd"));

    int64_t threads = member_count(status, "threads");
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    finding(threads < online ? NOTE : FINE, "threads",
            threads < online ? "if trainers wait for batches, widen the CPU affinity or the quota "
                               "(--cpus-per-task, docker --cpus), or leave out --threads"
                             : NULL,
            "%d, on a machine with %ld CPUs", (int)threads, online);

    uint64_t budget = member_count(status, "memory.limit");
    finding(budget < SMALL_BUDGET ? NOTE : FINE, "memory",
            budget < SMALL_BUDGET
                ? "256 images of 224 x 224 in FP16 take 74 MiB, and a trainer uses "
                  "four such batches; raise --memory or the cgroup's limit"
                : NULL,
            "a budget of %.0f MiB", in_mib(budget));
}

static int judge_daemon(const char *socket, bool trial, struct error *err)
{
    AUTO_JSON json_object *status = status_fetch(socket, DAEMON_TIMEOUT_MS, err);
    if (!status)
        return -1;
    if (trial)
        finding(FINE, "daemon", NULL, "none is running, and stokerd %s starts when it is needed",
                member_text(status, "release"));
    else
        finding(FINE, "daemon", NULL, "stokerd %s, pid %s, on %s", member_text(status, "release"),
                member_text(status, "pid"), socket);
    judge_reading(status);
    judge_machine(status);
    return 0;
}

static void remove_folder(const char *path)
{
    DIR *folder = opendir(path);
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    if (folder)
        closedir(folder);
    rmdir(path);
}

/* Beside the socket that a trainer's daemon would get, so that this tries that directory too. */
static int try_daemon(const struct sockaddr_un *personal, struct error *err)
{
    char folder[sizeof(personal->sun_path) + 16], path[sizeof(folder) + 16];
    int length = (int)(strrchr(personal->sun_path, '/') - personal->sun_path);
    snprintf(folder, sizeof(folder), "%.*s/trial-XXXXXX", length, personal->sun_path);
    if (!mkdtemp(folder))
        return error_from_errno(err, "cannot make %s", folder);
    snprintf(path, sizeof(path), "%s/socket", folder);
    struct sockaddr_un address;
    int result = address_from_path(&address, path, err) ?: spawn_daemon(&address, err);
    if (result == 0) {
        result = judge_daemon(path, true, err);
        stoker_daemon_stop(path, DAEMON_TIMEOUT_MS);
    }
    remove_folder(folder);
    return result;
}

void examine_daemon(const char *socket)
{
    struct error err;
    struct link link;
    int found = link_init(&link, socket, &err) ?: link_find(&link, &err);
    link_down(&link);
    if (found > 0)
        found = judge_daemon(link.address.sun_path, false, &err);
    else if (found == 0)
        found = link.named ? -1 : try_daemon(&link.address, &err);
    if (found < 0)
        finding(PROBLEM, "daemon",
                link.named ? "start stokerd on that socket, or name none (unset STOKER_SOCKET) so "
                             "that trainers start their own"
                           : "run stokerd in a terminal to see why; end a frozen one with kill -9",
                "%s", err.message);
}
