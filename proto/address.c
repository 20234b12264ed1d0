#include "proto/address.h"

#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <xxhash.h>

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *first_variable(const char *const *names)
{
    for (; *names; names++)
        if (variable(*names))
            return variable(*names);
    return NULL;
}

static const char *batch_job(void)
{
    return first_variable(
        (const char *[]){"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID", NULL});
}

static bool in_container(void)
{
    return access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0 ||
           first_variable((const char *[]){"container", "APPTAINER_CONTAINER",
                                           "SINGULARITY_CONTAINER", "KUBERNETES_SERVICE_HOST",
                                           NULL});
}

int address_from_path(struct sockaddr_un *address, const char *path, struct error *err)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (!*path || strlen(path) >= sizeof(address->sun_path))
        return error_set(err, ERROR_ARGUMENT, "a socket's path must have 1 to %zu bytes: \"%s\"",
                         sizeof(address->sun_path) - 1, path);
    memcpy(address->sun_path, path, strlen(path));
    return 0;
}

const char *address_named(void)
{
    return variable("STOKER_SOCKET");
}

static bool may_use_services(void)
{
    return !variable("STOKER_RUNTIME_DIR") && !batch_job() && !in_container();
}

bool address_of_system(struct sockaddr_un *address)
{
    struct error ignored;
    return may_use_services() && address_from_path(address, SYSTEM_SOCKET, &ignored) == 0;
}

/* A socket that systemd listens on is root's. */
bool address_owner_is_trusted(uid_t owner)
{
    char buffer[4096];
    struct passwd account, *found;
    return owner == geteuid() || owner == 0 ||
           (getpwnam_r(SERVICE_ACCOUNT, &account, buffer, sizeof(buffer), &found) == 0 && found &&
            account.pw_uid == owner);
}

bool address_of_user(struct sockaddr_un *address)
{
    if (!may_use_services())
        return false;
    char path[PATH_MAX];
    if (variable("XDG_RUNTIME_DIR"))
        snprintf(path, sizeof(path), "%s/stoker.sock", variable("XDG_RUNTIME_DIR"));
    else
        snprintf(path, sizeof(path), "/run/user/%u/stoker.sock", geteuid());
    struct error ignored;
    return address_from_path(address, path, &ignored) == 0;
}

int make_private_directory(const char *path, struct error *err)
{
    struct stat status;
    if ((mkdir(path, 0700) < 0 && errno != EEXIST) || lstat(path, &status) < 0)
        return error_from_errno(err, "cannot make the directory %s", path);
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 0022))
        return error_set(err, ERROR_SYSTEM, "%s is not a directory that only user %u can change",
                         path, geteuid());
    return 0;
}

/* Not $TMPDIR, which clusters put on shared storage, and which may differ between ranks. */
static int personal_directory(char *path, size_t size, struct error *err)
{
    if (variable("STOKER_RUNTIME_DIR")) {
        snprintf(path, size, "%s", variable("STOKER_RUNTIME_DIR"));
        if (*path != '/')
            return error_set(err, ERROR_ARGUMENT, "STOKER_RUNTIME_DIR must be absolute: %s", path);
        return make_private_directory(path, err);
    }
    snprintf(path, size, "/tmp/stoker-%u", geteuid());
    if (make_private_directory(path, err) == 0)
        return 0;
    struct error ignored;
    snprintf(path, size, "/dev/shm/stoker-%u", geteuid());
    return make_private_directory(path, &ignored);
}

int address_of_personal(struct sockaddr_un *address, struct error *err)
{
    char directory[256], path[PATH_MAX];
    if (personal_directory(directory, sizeof(directory), err) < 0)
        return error_context(err, "no place for the daemon's socket (set STOKER_RUNTIME_DIR)");
    struct stat mounts = {0};
    stat("/proc/self/ns/mnt", &mounts); /* without /proc, one daemon serves all */
    const char *job = batch_job() ?: "";
    snprintf(path, sizeof(path), "%s/%s-%012llx.sock", directory, STOKER_RELEASE,
             (unsigned long long)XXH3_64bits_withSeed(job, strlen(job), mounts.st_ino) >> 16);
    return address_from_path(address, path, err);
}
