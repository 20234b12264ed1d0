#include "daemon/server/listener.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "daemon/system/service.h"

static int choose_address(struct sockaddr_un *address, const char *path, bool shared,
                          struct error *err)
{
    if (path || (path = address_named()))
        return address_from_path(address, path, err);
    return shared ? address_from_path(address, SYSTEM_SOCKET, err)
                  : address_of_personal(address, err);
}

/* The lock file is never removed: two daemons could then lock two different files. */
static int take_lock(const char *socket_path, struct error *err)
{
    char path[sizeof(struct sockaddr_un) + 8];
    snprintf(path, sizeof(path), "%s.lock", socket_path);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return error_from_errno(err, "cannot create %s", path);
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        return take_fd(&fd);
    if (errno == EWOULDBLOCK)
        return error_set(err, ERROR_DAEMON, "a daemon is already running on %s", socket_path);
    return error_from_errno(err, "cannot lock %s", path);
}

/* A socket that nobody answers on was left by a daemon that was killed. */
static int remove_stale_socket(const struct sockaddr_un *address, struct error *err)
{
    struct stat status;
    if (lstat(address->sun_path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return error_set(err, ERROR_ARGUMENT, "%s exists and is not a socket", address->sun_path);
    AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return error_from_errno(err, "cannot make a socket");
    if (connect(probe, (const struct sockaddr *)address, sizeof(*address)) == 0 ||
        errno == EAGAIN || errno == EPROTOTYPE)
        return error_set(err, ERROR_DAEMON, "something is already listening on %s",
                         address->sun_path);
    if (errno != ECONNREFUSED && errno != ENOENT)
        return error_from_errno(err, "cannot tell whether %s is in use", address->sun_path);
    unlink(address->sun_path);
    return 0;
}

int listener_open(struct listener *listener, const char *path, bool shared, struct error *err)
{
    struct sockaddr_un *address = &listener->address;
    *listener = (struct listener){.fd = service_take_socket(), .lock = -1};
    if (listener->fd >= 0) {
        socklen_t size = sizeof(*address) - 1;
        if (getsockname(listener->fd, (struct sockaddr *)address, &size) < 0 ||
            address->sun_family != AF_UNIX)
            return error_set(err, ERROR_ARGUMENT, "systemd must pass a Unix stream socket");
        return 0;
    }
    if (choose_address(address, path, shared, err) < 0)
        return -1;
    AUTO_CLOSE int lock = take_lock(address->sun_path, err);
    if (lock < 0 || remove_stale_socket(address, err) < 0)
        return -1;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || fchmod(fd, 0600) < 0 ||
        bind(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 ||
        (shared && chmod(address->sun_path, 0660) < 0) || listen(fd, SOMAXCONN) < 0)
        return error_from_errno(err, "cannot listen on %s", address->sun_path);
    listener->fd = take_fd(&fd);
    listener->lock = take_fd(&lock);
    return 0;
}

void listener_claim(struct listener *listener)
{
    listen(listener->fd, SOMAXCONN);
}

void listener_close(struct listener *listener)
{
    if (listener->lock >= 0)
        unlink(listener->address.sun_path);
    close_fd(&listener->fd);
    close_fd(&listener->lock);
}
