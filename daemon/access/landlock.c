#include "daemon/access/landlock.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* The kernel's interface, which is newer than the headers that the wheel is built with. */
enum {
    CREATE_RULESET = 444,
    ADD_RULE,
    RESTRICT_SELF
};
enum {
    ASK_VERSION = 1,
    PATH_BENEATH = 1
};
enum {
    EXECUTE = 1 << 0,
    WRITE_FILE = 1 << 1,
    READ_FILE = 1 << 2,
    READ_FOLDER = 1 << 3,
    OF_VERSION_1 = (1 << 13) - 1, /* the above, and making and removing each kind of file */
    REFER = 1 << 13,
    TRUNCATE = 1 << 14,
    READ = READ_FILE | READ_FOLDER,
};
struct __attribute__((packed)) path_beneath {
    uint64_t rights;
    int32_t fd;
};

/* Libraries, the names of groups, and the machine's state. */
static const char *const system_folders[] = {
    "/etc", "/usr", "/lib", "/lib64", "/nix/store", "/sys", "/run/systemd", "/var/lib/sss", NULL};

/* Threads are named through /proc, and a GPU's devices may be made after we start. */
static const char *const device_folders[] = {"/proc", "/dev", NULL};

static int allow(int rules, int fd, uint64_t rights)
{
    return (int)syscall(ADD_RULE, rules, PATH_BENEATH, &(struct path_beneath){rights, fd}, 0);
}

/* What is absent needs no rule, and what is refused one is only closed. */
static void allow_path(int rules, const char *path, uint64_t rights)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd >= 0)
        allow(rules, fd, rights);
}

static void allow_each(int rules, const char *const *paths, uint64_t rights)
{
    for (; *paths; paths++)
        allow_path(rules, *paths, rights);
}

/* The GPU's driver is loaded later. */
static void allow_libraries(int rules)
{
    AUTO_FREE char *list = strdup(getenv("LD_LIBRARY_PATH") ?: "");
    for (char *rest = list, *folder; (folder = strsep(&rest, ":"));)
        allow_path(rules, folder, READ);
    allow_path(rules, "/proc/self/exe", READ_FILE);
}

int landlock_confine(const struct policy *policy, const char *const *readable,
                     const char *const *writable, struct error *err)
{
    long version = syscall(CREATE_RULESET, NULL, 0, ASK_VERSION);
    if (version < 1)
        return error_with_errno(err, ERROR_UNSUPPORTED, "the kernel has no Landlock");
    uint64_t all = OF_VERSION_1 | (version >= 2 ? REFER : 0) | (version >= 3 ? TRUNCATE : 0);
    AUTO_CLOSE int rules = (int)syscall(CREATE_RULESET, &all, sizeof(all), 0);
    if (rules < 0)
        return error_from_errno(err, "cannot set up Landlock");
    for (const struct policy_root *root = policy->roots; root < policy->roots + policy->root_count;
         root++)
        if (root->fd >= 0 && allow(rules, root->fd, READ) < 0)
            return error_from_errno(err, "cannot give Landlock the root %s", root->path);
    allow_each(rules, system_folders, READ);
    allow_each(rules, device_folders, READ | WRITE_FILE | (all & TRUNCATE));
    allow_libraries(rules);
    allow_each(rules, readable, READ);
    allow_each(rules, writable, all & ~EXECUTE);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(RESTRICT_SELF, rules, 0) < 0)
        return error_from_errno(err, "cannot turn Landlock on");
    return 0;
}
