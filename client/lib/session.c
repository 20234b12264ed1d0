#include "client/lib/session.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/socket.h>

#include "client/lib/pulse.h"
#include "proto/address.h"
#include "proto/frame.h"
#include "proto/list.h"

struct lent_memory {
    struct mapping host;
    unsigned users; /* the session, while this is its slot's memory, and a lease */
};

struct session {
    struct list link;
    unsigned users; /* the owner, and each lease */
    int socket;     /* -1 once closed */
    bool inherited, shares_gpu;
    struct frame_reader reader;
    struct frame_writer writer;
    struct mapping tickets;
    struct lent_memory *slots[MAX_SLOTS];
    unsigned held;
    struct pulse pulse; /* the owner's */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list sessions = {&sessions, &sessions};
static uint64_t forks;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void memory_unref(struct lent_memory *memory)
{
    if (memory && --memory->users == 0) {
        mapping_clear(&memory->host);
        free(memory);
    }
}

static void hang_up(struct session *session)
{
    close_fd(&session->socket);
    frame_reader_clear(&session->reader);
    frame_writer_clear(&session->writer);
    mapping_clear(&session->tickets);
    for (unsigned slot = 0; slot < MAX_SLOTS; slot++)
        memory_unref(TAKE(session->slots[slot]));
    list_remove(&session->link);
}

static void session_unref(struct session *session)
{
    if (--session->users == 0)
        free(session);
}

static void after_fork_in_parent(void)
{
    forks++;
    drop_lock();
}

static void after_fork_in_child(void)
{
    LIST_FOR_EACH (at, &sessions) {
        struct session *session = CONTAINER_OF(at, struct session, link);
        session->inherited = true;
        hang_up(session);
    }
    drop_lock();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(take_lock, after_fork_in_parent, after_fork_in_child);
}

static int send_locked(struct session *session, const Pb__ClientMessage *message, const int *fds,
                       unsigned count, struct error *err)
{
    if (frame_writer_push_all(&session->writer, &message->base, fds, count, err) < 0)
        return -1;
    struct error later;
    frame_writer_flush(&session->writer, session->socket, &later);
    return 0;
}

int session_send_all(struct session *session, const Pb__ClientMessage *message, const int *fds,
                     unsigned count, struct error *err)
{
    take_lock();
    int result = send_locked(session, message, fds, count, err);
    drop_lock();
    return result;
}

int session_send(struct session *session, const Pb__ClientMessage *message, int fd,
                 struct error *err)
{
    return session_send_all(session, message, &fd, fd >= 0, err);
}

static int say_hello(struct session *session, struct error *err)
{
    cpu_set_t cpus;
    uint8_t bits[CPU_SETSIZE / 8] = {0};
    bool known = sched_getaffinity(getpid(), sizeof(cpus), &cpus) == 0;
    for (int cpu = 0; known && cpu < CPU_SETSIZE; cpu++)
        bits[cpu / 8] |= (CPU_ISSET(cpu, &cpus) != 0) << cpu % 8;
    Pb__Hello hello = PB__HELLO__INIT;
    hello.version = PROTOCOL_VERSION;
    hello.cpus = (ProtobufCBinaryData){sizeof(bits), bits};
    return send_locked(session, CLIENT_MESSAGE(hello, HELLO, &hello), NULL, 0, err);
}

static int dial(struct session *session, const struct sockaddr_un *address, struct error *err)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    session->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (session->socket < 0)
        return error_from_errno(err, "cannot make a socket");
    if (connect(session->socket, (const struct sockaddr *)address, sizeof(*address)) < 0) {
        bool absent = errno == ENOENT || errno == ECONNREFUSED || errno == EAGAIN;
        error_format(err, ERROR_DAEMON, errno, "no daemon answers on the socket %s",
                     address->sun_path);
        return absent ? 0 : -1;
    }
    if (getsockopt(session->socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return error_from_errno(err, "cannot tell who listens on %s", address->sun_path);
    if (!address_owner_is_trusted(peer.uid))
        return error_set(err, ERROR_DAEMON, "the daemon on %s belongs to user %u, not to user %u",
                         address->sun_path, peer.uid, geteuid());
    session->pulse = (struct pulse){.address = *address};
    pulse_note_listener(&session->pulse, peer.pid);
    return say_hello(session, err) < 0 ? -1 : 1;
}

int session_connect(const struct sockaddr_un *address, struct session **connected,
                    struct error *err)
{
    struct session *session = calloc(1, sizeof(*session));
    if (!session)
        return error_no_memory(err);
    session->users = 1;
    take_lock();
    list_append(&sessions, &session->link);
    int result = dial(session, address, err);
    drop_lock();
    if (result > 0)
        *connected = session;
    else
        session_close(session);
    return result;
}

void session_close(struct session *session)
{
    if (!session)
        return;
    take_lock();
    hang_up(session);
    session_unref(session);
    drop_lock();
}

bool session_is_inherited(const struct session *session)
{
    return session->inherited;
}

bool session_has_ended(const struct session *session)
{
    struct pollfd watch = {.fd = session->socket, .events = POLLRDHUP};
    return poll(&watch, 1, 0) > 0;
}

struct gauges *session_gauges(const struct session *session)
{
    bool has_room = session && session->tickets.size >= sizeof(struct tickets);
    return has_room ? &((struct tickets *)session->tickets.data)->gauges : NULL;
}

void incoming_clear(struct incoming *incoming)
{
    if (incoming->message)
        pb__daemon_message__free_unpacked(TAKE(incoming->message), NULL);
    close_fd(&incoming->fd);
}

static int adopt_slot(struct session *session, const Pb__Ready *ready, int fd, struct error *err)
{
    if (ready->slot >= MAX_SLOTS)
        return error_set(err, ERROR_PROTOCOL, "the daemon offers slot %u", ready->slot);
    if (fd < 0 || session->shares_gpu)
        return 0;
    AUTO_FREE struct lent_memory *memory = calloc(1, sizeof(*memory));
    if (!memory)
        return error_no_memory(err);
    if (memfd_map_writable(fd, &memory->host, err) < 0)
        return -1;
    memory->users = 1;
    memory_unref(session->slots[ready->slot]);
    session->slots[ready->slot] = TAKE(memory);
    return 0;
}

static int unpack(struct session *session, struct frame *frame, struct incoming *incoming,
                  struct error *err)
{
    Pb__DaemonMessage *message = pb__daemon_message__unpack(NULL, frame->size, frame->data);
    if (!(incoming->message = message))
        return error_set(err, ERROR_PROTOCOL, "what answers on the socket is not a Stoker daemon");
    incoming->fd = take_fd(&frame->fds[0]);
    pulse_note_message(&session->pulse);
    switch (message->body_case) {
    case PB__DAEMON_MESSAGE__BODY_WELCOME:
        pulse_note_welcome(&session->pulse, message->welcome);
        return 0;
    case PB__DAEMON_MESSAGE__BODY_PONG:
        pulse_note_pong(&session->pulse, message->pong);
        return 0;
    case PB__DAEMON_MESSAGE__BODY_STREAM_OPENED:
        session->shares_gpu = message->stream_opened->shares_gpu;
        mapping_clear(&session->tickets);
        return memfd_map_writable(incoming->fd, &session->tickets, err);
    case PB__DAEMON_MESSAGE__BODY_READY:
        return adopt_slot(session, message->ready, incoming->fd, err);
    default:
        return 0;
    }
}

static int receive_locked(struct session *session, struct incoming *incoming, struct error *err)
{
    /* A daemon that has hung up may have said why, so its last words are read first. */
    if (frame_writer_flush(&session->writer, session->socket, err) < 0 && err->code != ERROR_DAEMON)
        return -1;
    for (;;) {
        AUTO_FRAME struct frame frame = FRAME_INIT;
        int result = frame_reader_next(&session->reader, &frame, err);
        if (result > 0) {
            if (unpack(session, &frame, incoming, err) < 0)
                return -1;
            Pb__DaemonMessage__BodyCase body = incoming->message->body_case;
            if (body > PB__DAEMON_MESSAGE__BODY_WELCOME && body != PB__DAEMON_MESSAGE__BODY_PONG)
                return 1;
            incoming_clear(incoming);
        } else if (result < 0 ||
                   (result = frame_reader_fill(&session->reader, session->socket, err)) <= 0) {
            return result;
        }
    }
}

static int check_pulse(struct session *session, struct error *err)
{
    Pb__Ping ping = PB__PING__INIT;
    int result = pulse_note_silence(&session->pulse, err);
    if (result < 0)
        return SESSION_FROZEN;
    return result ? session_send(session, CLIENT_MESSAGE(ping, PING, &ping), -1, err) : 0;
}

int session_receive(struct session *session, int64_t deadline, struct incoming *incoming,
                    struct error *err)
{
    for (;;) {
        take_lock();
        int result = receive_locked(session, incoming, err);
        struct pollfd watch = {session->socket,
                               POLLIN | (frame_writer_pending(&session->writer) ? POLLOUT : 0), 0};
        drop_lock();
        if (result != 0 || (result = check_pulse(session, err)) < 0)
            return result;
        int64_t left = deadline - now_ms();
        if (left <= 0)
            return 0;
        /* Besides, another thread's Release may be stuck behind a full socket meanwhile. */
        if (poll(&watch, 1, (int)MIN(left, PULSE_LOOK_MS)) < 0)
            return errno == EINTR ? 0 : error_from_errno(err, "cannot wait for the daemon");
    }
}

static int claim_locked(struct session *session, const Pb__Ready *ready, struct lease *lease,
                        struct error *err)
{
    struct lent_memory *memory = session->slots[ready->slot];
    if ((!session->shares_gpu && (!memory || memory->host.size != ready->size)) ||
        session->tickets.size < offsetof(struct tickets, gauges))
        return error_set(err, ERROR_PROTOCOL, "the daemon offers a slot that it never sent");
    if (!ticket_take(session->tickets.data, ready->slot, ready->ticket))
        return 0;
    if (memory)
        memory->users++;
    session->users++;
    session->held++;
    *lease = (struct lease){.session = session,
                            .memory = memory,
                            .host = memory ? memory->host.data : NULL,
                            .size = ready->size,
                            .slot = ready->slot,
                            .forks = forks,
                            .spare = (int)ready->slots - (int)session->held};
    return 1;
}

int session_claim(struct session *session, const Pb__Ready *ready, struct lease *lease,
                  struct error *err)
{
    take_lock();
    int result = claim_locked(session, ready, lease, err);
    drop_lock();
    return result;
}

static void release_locked(struct session *session, const struct lease *lease)
{
    struct error err;
    Pb__Release release = PB__RELEASE__INIT;
    release.slot = lease->slot;
    release.retire = lease->host && lease->forks != forks;
    if (release.retire)
        memory_unref(TAKE(session->slots[lease->slot]));
    session->held--;
    /* A slot that was silently kept could stall the stream; a new connection cannot. */
    if (send_locked(session, CLIENT_MESSAGE(release, RELEASE, &release), NULL, 0, &err) < 0)
        shutdown(session->socket, SHUT_RDWR);
}

void lease_end(struct lease *lease)
{
    if (!lease->session)
        return;
    take_lock();
    if (lease->session->socket >= 0)
        release_locked(lease->session, lease);
    memory_unref(lease->memory);
    session_unref(lease->session);
    drop_lock();
    *lease = (struct lease){0};
}
