/* One connection to a daemon, and the slots that it has lent.
 *
 * Its owner receives, from one thread at a time. Leases end from any thread, and a fork may come
 * from any thread, so one lock covers every session; it is never held while waiting. In a forked
 * child every session is closed, without a word to the daemon. */
#pragma once

#include <sys/un.h>

#include "proto/memfd.h"
#include "proto/wire.h"

struct session;

/* Deadlines are in now_ms() time. */
static inline int64_t deadline_after(int timeout_ms)
{
    return timeout_ms < 0 ? INT64_MAX : now_ms() + timeout_ms;
}

/* Connects and says Hello. Returns 1, or 0 with `err` filled if nothing is listening there now. */
int session_connect(const struct sockaddr_un *address, struct session **session, struct error *err);

/* Hangs up. Leases stay valid. Takes NULL. */
void session_close(struct session *session);

/* Whether this process is a forked child of the one that connected. */
bool session_is_inherited(const struct session *session);

/* Queues a message and takes over `fd`, which may be -1. If the daemon has gone, receiving tells.
 */
int session_send(struct session *session, const Pb__ClientMessage *message, int fd,
                 struct error *err);

/* The same with several descriptors. */
int session_send_all(struct session *session, const Pb__ClientMessage *message, const int *fds,
                     unsigned count, struct error *err);

#define CLIENT_MESSAGE(member, CASE, body)                                                  \
    (&(Pb__ClientMessage){.base = PROTOBUF_C_MESSAGE_INIT(&pb__client_message__descriptor), \
                          .body_case = PB__CLIENT_MESSAGE__BODY_##CASE,                     \
                          .member = (body)})

struct incoming {
    Pb__DaemonMessage *message;
    int fd;
};

void incoming_clear(struct incoming *incoming);
#define AUTO_INCOMING __attribute__((cleanup(incoming_clear)))
#define INCOMING_INIT \
    {                 \
        NULL, -1      \
    }

/* Returns 1 with the next message after Welcome, or 0 at the deadline or on a signal. The memory
 * that StreamOpened and Ready bring is mapped here, unless it is GPU memory. ERROR_DAEMON means
 * that the daemon has gone, and after any error the session is of no more use. A daemon that
 * is frozen (see pulse.h) gives that error too, but with SESSION_FROZEN in place of -1. */
int session_receive(struct session *session, int64_t deadline, struct incoming *incoming,
                    struct error *err);
#define SESSION_FROZEN (-2)

/* Whether the daemon has hung up, although some of its messages may be unread. */
bool session_has_ended(const struct session *session);

/* Where the owner tells status about its stream. NULL if there is no such place, or no session. */
struct gauges *session_gauges(const struct session *session);

/* A claimed slot. Its memory stays mapped and unchanged until the lease ends. */
struct lease {
    struct session *session;
    struct lent_memory *memory;
    void *host; /* NULL if the slot is GPU memory */
    uint64_t size;
    uint32_t slot;
    uint64_t forks; /* how often this process had forked at the claim */
    int spare;      /* the slots that the daemon has left to fill, with this one held too */
};

/* Returns 1, or 0 if the daemon has withdrawn the offer. */
int session_claim(struct session *session, const Pb__Ready *ready, struct lease *lease,
                  struct error *err);

/* Returns the slot. Any thread; never waits for the daemon. */
void lease_end(struct lease *lease);
