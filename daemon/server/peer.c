#include "daemon/server/peer.h"

#include <sys/socket.h>
#include <sys/syscall.h>

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SO_PEERGROUPS
#define SO_PEERGROUPS 59
#endif

/* Where the kernel cannot tell the other groups, only the primary one counts. */
int peer_identify(int socket, struct credentials *who)
{
    struct ucred peer;
    socklen_t size = sizeof(peer), bytes = 0;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return -1;
    getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &bytes); /* only to learn their size */
    *who = (struct credentials){peer.pid, peer.uid, malloc(sizeof(gid_t) + bytes),
                                1 + bytes / sizeof(gid_t)};
    if (!who->groups)
        return -1;
    who->groups[0] = peer.gid;
    return bytes ? getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, who->groups + 1, &bytes) : 0;
}

int peer_watch(pid_t pid)
{
    errno = EINVAL;
    return pid > 0 ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
}
