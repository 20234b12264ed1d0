#include "daemon/dataset/root.h"

#include <fcntl.h>
#include <sys/stat.h>

int root_from_wire(struct root *root, const Pb__Root *wire, struct error *err)
{
    if (!wire || wire->path.len == 0 || wire->path.len >= sizeof(root->path) ||
        wire->path.data[0] != '/' || memchr(wire->path.data, 0, wire->path.len))
        return error_set(err, ERROR_ARGUMENT, "a dataset's root must be an absolute path");
    *root = (struct root){.device = wire->device, .inode = wire->inode};
    memcpy(root->path, wire->path.data, wire->path.len);
    return 0;
}

int root_open(const struct root *root, struct error *err)
{
    struct stat status;
    AUTO_CLOSE int fd = open(root->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_with_errno(err, ERROR_DATASET, "%s: the daemon cannot open this folder",
                                root->path);
    if (status.st_dev != root->device || status.st_ino != root->inode)
        return error_set(err, ERROR_DATASET,
                         "%s: the daemon sees another folder there than this process does; use a "
                         "daemon that runs in the same container or mount namespace",
                         root->path);
    return take_fd(&fd);
}
