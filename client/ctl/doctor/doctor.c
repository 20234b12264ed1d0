#include "client/ctl/doctor/doctor.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "client/ctl/verbs.h"
#include "proto/text.h"

#define PROBE_LIMIT_MS 60000 /* cuInit takes many seconds on a large machine with cold GPUs */
#define ENOUGH_FILES 1024

static unsigned counts[PROBLEM + 1];

void finding(enum verdict verdict, const char *subject, const char *advice, const char *format, ...)
{
    static const char *const words[] = {[FINE] = "ok", [NOTE] = "note", [PROBLEM] = "PROBLEM"};
    char text[4096], shown[sizeof(text)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    printf("%-8s %-9s %s", words[verdict], subject, printable(shown, sizeof(shown), text));
    if (advice)
        printf("\n%19s-> %s", "", advice);
    putchar('\n');
    fflush(stdout);
    counts[verdict]++;
}

int probe_start(struct probe *probe, void (*run)(void *result), const void *result, size_t size,
                struct error *err)
{
    probe->size = size;
    probe->shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (probe->shared == MAP_FAILED)
        return error_from_errno(err, "cannot map memory");
    memcpy(probe->shared, result, size);
    fflush(stdout);
    if ((probe->pid = fork()) == 0) {
        run(probe->shared);
        exit(EXIT_SUCCESS);
    }
    if (probe->pid > 0)
        return 0;
    munmap(probe->shared, size);
    return error_from_errno(err, "cannot start a process");
}

static int await_exit(pid_t pid, struct error *err)
{
    int status = 0;
    for (int64_t deadline = now_ms() + PROBE_LIMIT_MS; waitpid(pid, &status, WNOHANG) == 0;) {
        if (now_ms() > deadline) {
            kill(pid, SIGKILL); /* and no waiting: it may be stuck inside the kernel */
            return error_set(err, ERROR_DEVICE, "the driver did not answer in %d seconds",
                             PROBE_LIMIT_MS / 1000);
        }
        usleep(2000);
    }
    if (WIFSIGNALED(status))
        return error_set(err, ERROR_DEVICE, "the trial crashed: %s", strsignal(WTERMSIG(status)));
    if (status != 0)
        return error_set(err, ERROR_DEVICE, "the trial exited with %d", WEXITSTATUS(status));
    return 0;
}

int probe_finish(struct probe *probe, void *result, struct error *err)
{
    int ended = await_exit(probe->pid, err);
    memcpy(result, probe->shared, probe->size);
    munmap(probe->shared, probe->size);
    return ended;
}

static void examine_limits(void)
{
    struct rlimit files, size, space;
    getrlimit(RLIMIT_NOFILE, &files);
    getrlimit(RLIMIT_FSIZE, &size);
    getrlimit(RLIMIT_AS, &space);
    bool few = files.rlim_max < ENOUGH_FILES;
    finding(few ? NOTE : FINE, "limits",
            few ? "raise the hard limit (ulimit -Hn); each trainer takes 3, and each worker 9"
                : NULL,
            "a daemon started here may open %llu files", (unsigned long long)files.rlim_max);
    if (size.rlim_cur != RLIM_INFINITY)
        finding(NOTE, "limits", "lift it (ulimit -f unlimited): it also caps the size of a batch",
                "files may have at most %.0f MiB", in_mib(size.rlim_cur));
    if (space.rlim_cur != RLIM_INFINITY)
        finding(NOTE, "limits",
                "lift it (ulimit -v unlimited): CUDA reserves far more than it uses",
                "a process may map at most %.0f MiB", in_mib(space.rlim_cur));
}

int run_doctor(const struct command *command, struct error *err)
{
    (void)err;
    signal(SIGCHLD, SIG_DFL);
    examine_daemon(command->socket);
    examine_limits();
    examine_gpus();
    printf("\n%u problem%s, %u note%s.\n", counts[PROBLEM], counts[PROBLEM] == 1 ? "" : "s",
           counts[NOTE], counts[NOTE] == 1 ? "" : "s");
    return counts[PROBLEM] ? EXIT_FAILURE : EXIT_SUCCESS;
}
