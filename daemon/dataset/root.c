#include "daemon/dataset/root.h"

#include <fcntl.h>
#include <sys/stat.h>

#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)

void root_init(struct root *root, struct permit permit)
{
    *root = (struct root){.permit = permit, .fd = -1};
}

void root_close(struct root *root)
{
    close_fd(&root->fd);
    permit_clear(&root->permit);
}

int root_from_wire(struct root *root, const Pb__Root *wire, struct error *err)
{
    if (!wire || wire->path.len == 0 || wire->path.len >= sizeof(root->path) ||
        wire->path.data[0] != '/' || memchr(wire->path.data, 0, wire->path.len))
        return error_set(err, ERROR_ARGUMENT, "a dataset's root must be an absolute path");
    root->device = wire->device;
    root->inode = wire->inode;
    memcpy(root->path, wire->path.data, wire->path.len);
    return 0;
}

bool root_path_of(const struct root *root, const char *name, char path[PATH_MAX])
{
    const char *folder = *name == '/' || strcmp(root->real, "/") == 0 ? "" : root->real;
    return snprintf(path, PATH_MAX, "%s%s%s", folder, *name == '/' ? "" : "/", name) < PATH_MAX;
}

int root_open_file(const struct root *root, const char *name, int flags)
{
    if (!root->permit.policy)
        return TEMP_FAILURE_RETRY(openat(root->fd, name, flags));
    char path[PATH_MAX];
    if (root_path_of(root, name, path))
        return permit_open(root->permit, path, flags);
    errno = ENAMETOOLONG;
    return -1;
}

int root_error(struct error *err, const char *failure)
{
    if (errno == EOUTSIDE)
        return error_set(err, ERROR_OUTSIDE_ROOTS, OUTSIDE_TEXT);
    return error_with_errno(err, ERROR_DATASET, "%s", failure);
}

static bool is_outside(const struct root *root, const char *name)
{
    AUTO_CLOSE int fd = root_open_file(root, name, O_PATH | O_CLOEXEC);
    return fd < 0 && errno == EOUTSIDE;
}

static int check_fresh(const struct root *root, const char *path, struct error *err)
{
    const char *stale = permit_stale_root(root->permit, path);
    if (stale)
        return error_set(err, ERROR_OUTSIDE_ROOTS,
                         "%s: this root has been replaced or mounted over since the daemon opened "
                         "it; the daemon needs a restart",
                         stale);
    return 0;
}

/* Three files decide, so that one broken link refuses nothing. Each is checked again in its turn.
 */
static int check_coverage(const struct root *root, const struct listing *listing, struct error *err)
{
    uint64_t last = listing->header.samples - 1;
    uint64_t indices[] = {0, last / 2, last};
    bool all_outside = true;
    for (size_t i = 0; i < COUNT_OF(indices); i++) {
        char path[PATH_MAX];
        struct sample_source sample = listing_sample(listing, indices[i]);
        if (!sample.memory && root_path_of(root, sample.name, path) &&
            check_fresh(root, path, err) < 0)
            return -1;
        all_outside &= !sample.memory && is_outside(root, sample.name);
    }
    if (all_outside)
        return error_set(err, ERROR_OUTSIDE_ROOTS, "%s: " OUTSIDE_TEXT,
                         listing_path(listing, root->path, 0).text);
    return 0;
}

/* Of a folder beyond the permit nothing is told, unless it lies on the way to a root. */
static int open_confined(struct root *root)
{
    int fd = permit_open(root->permit, root->path, FOLDER_FLAGS);
    if (fd < 0 && errno == EOUTSIDE && permit_has_beneath(root->permit, root->path))
        fd = open(root->path, FOLDER_FLAGS);
    if (fd < 0 || !path_of_descriptor(fd, root->real))
        strcpy(root->real, root->path); // NOLINT(clang-analyzer-security.*): equal in size
    return fd;
}

static int open_folder(struct root *root, struct error *err)
{
    struct stat status;
    root->fd = root->permit.policy ? open_confined(root) : open(root->path, FOLDER_FLAGS);
    if (root->fd < 0 && errno == EOUTSIDE)
        return 0;
    if (root->fd < 0 || fstat(root->fd, &status) < 0)
        return error_with_errno(err, ERROR_DATASET, "%s: the daemon cannot open this folder",
                                root->path);
    if (status.st_dev != root->device || status.st_ino != root->inode)
        return error_set(err, ERROR_DATASET,
                         "%s: the daemon sees another folder there than this process does; use a "
                         "daemon that runs in the same container or mount namespace",
                         root->path);
    return 0;
}

int root_open(struct root *root, const struct listing *listing, struct error *err)
{
    if (check_fresh(root, root->path, err) < 0 || open_folder(root, err) < 0)
        return -1;
    return listing && root->permit.policy ? check_coverage(root, listing, err) : 0;
}
