#include "tests/fuzz/support.h"

#include <ftw.h>
#include <poll.h>
#include <string.h>

static char folder[PATH_MAX];

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_folder(void)
{
    if (*folder)
        return folder;
    const char *parent = access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp"; /* no journal */
    snprintf(folder, sizeof(folder), "%s/stoker-fuzz-XXXXXX", getenv("TMPDIR") ?: parent);
    require(mkdtemp(folder), "cannot make a folder");
    atexit(remove_folder);
    return folder;
}

const char *put_file(const char *name, const void *data, size_t size)
{
    static char path[2 * PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", scratch_folder(), name);
    for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path, 0700);
    }
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    require(write(fd, data, size) == (ssize_t)size, "cannot write a file");
    return path;
}

bool succeeded(int result, const struct error *err)
{
    require(result >= 0 || (err->code != ERROR_NONE && *err->message), "a failure has no cause");
    return result >= 0;
}

int count_descriptors(void)
{
    struct pollfd all[64];
    for (size_t i = 0; i < COUNT_OF(all); i++)
        all[i] = (struct pollfd){.fd = (int)i};
    poll(all, COUNT_OF(all), 0);
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(all); i++)
        count += !(all[i].revents & POLLNVAL);
    return count;
}
