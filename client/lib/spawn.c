#include "client/lib/spawn.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <libgen.h>
#include <link.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

static char own_path[PATH_MAX];

/* At load time, because the name may be relative to a directory that the program later leaves. */
__attribute__((constructor)) static void find_own_path(void)
{
    Dl_info info;
    struct link_map *object;
    bool library = dladdr1(own_path, &info, (void **)&object, RTLD_DL_LINKMAP) && *object->l_name;
    if (!realpath(library ? object->l_name : "/proc/self/exe", own_path))
        own_path[0] = 0;
}

/* The one that belongs to this library. */
static int find_stokerd(char path[PATH_MAX], struct error *err)
{
    static const char *const places[] = {"", "/../bin", "/../../bin"};
    char copy[PATH_MAX];
    const char *folder = dirname(memcpy(copy, own_path, sizeof(copy)));
    for (size_t i = 0; *own_path && i < COUNT_OF(places); i++)
        if (snprintf(path, PATH_MAX, "%s%s/stokerd", folder, places[i]) < PATH_MAX &&
            access(path, X_OK) == 0)
            return 0;
    return error_set(err, ERROR_DAEMON,
                     "no daemon is running, and there is no stokerd beside %s to start", own_path);
}

struct log_path {
    char text[sizeof(struct sockaddr_un) + 8];
};

static struct log_path log_path(const struct sockaddr_un *address)
{
    struct log_path path;
    snprintf(path.text, sizeof(path.text), "%s.log", address->sun_path);
    return path;
}

void error_append_log(struct error *err, const struct sockaddr_un *address)
{
    char tail[512];
    struct log_path path = log_path(address);
    AUTO_CLOSE int fd = open(path.text, O_RDONLY | O_CLOEXEC);
    off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    ssize_t got = size <= 0 ? 0 : pread(fd, tail, sizeof(tail), MAX(size - (off_t)sizeof(tail), 0));
    if (got <= 0)
        return;
    tail[got - 1] = 0;
    const char *line = strrchr(tail, '\n');
    size_t used = strlen(err->message);
    snprintf(err->message + used, sizeof(err->message) - used, "; %s ends with \"%s\"", path.text,
             line ? line + 1 : tail);
}

/* The daemon serves every rank, so it must not inherit one rank's view of the GPUs, nor speak to
 * systemd in the trainer's name. */
static char **daemon_environment(void)
{
    static const char *const dropped[] = {"CUDA_VISIBLE_DEVICES=", "NOTIFY_SOCKET=", "LISTEN_"};
    size_t count = 0, kept = 0;
    while (environ && environ[count])
        count++;
    char **copy = calloc(count + 1, sizeof(*copy));
    for (size_t i = 0; copy && i < count; i++) {
        bool keep = true;
        for (size_t d = 0; d < COUNT_OF(dropped); d++)
            keep &= strncmp(environ[i], dropped[d], strlen(dropped[d])) != 0;
        if (keep)
            copy[kept++] = environ[i];
    }
    return copy;
}

/* Returns an errno value. Its own session spares the daemon the trainer's Ctrl-C, and its own stdio
 * lets a pipe from the trainer end. */
static int start(pid_t *pid, char *const arguments[], char *const environment[], const char *log)
{
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    int failure = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    failure = failure
                  ?: posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log,
                                                      O_WRONLY | O_CREAT | O_APPEND, 0600);
    failure = failure ?: posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    failure =
        failure ?: posix_spawn(pid, arguments[0], &files, &attributes, arguments, environment);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

int spawn_daemon(const struct sockaddr_un *address, struct error *err)
{
    char program[PATH_MAX];
    if (find_stokerd(program, err) < 0)
        return -1;
    AUTO_FREE char **environment = daemon_environment();
    if (!environment)
        return error_no_memory(err);
    char *const arguments[] = {program, "--personal", "--socket", (char *)address->sun_path, NULL};
    pid_t pid = 0;
    errno = start(&pid, arguments, environment, log_path(address).text);
    if (errno)
        return error_with_errno(err, ERROR_DAEMON, "cannot start %s", program);

    /* The wait fails if the program reaps its own children; then connecting has to tell. */
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 || status == 0 ||
        (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_ALREADY_RUNNING))
        return 0;
    error_format(err, ERROR_DAEMON, 0, "%s failed to start", program);
    error_append_log(err, address);
    return -1;
}
