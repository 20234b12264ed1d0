#include "daemon/server/client.h"

#include <sys/socket.h>
#include <sys/syscall.h>

#include "daemon/pipeline/checker.h"
#include "daemon/pipeline/indexer.h"
#include "daemon/pipeline/opening.h"
#include "daemon/server/caches.h"
#include "daemon/server/heartbeat.h"
#include "daemon/server/server.h"
#include "daemon/server/status.h"
#include "daemon/system/log.h"

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

static void on_socket(uv_poll_t *poll, int status, int events);

/* A client that does not read is not listened to, which bounds what can queue up for it. */
static void update_poll(struct client *client)
{
    bool writing = client->broken || frame_writer_pending(&client->writer);
    int events = UV_DISCONNECT | (writing ? UV_WRITABLE : UV_READABLE);
    if (events != client->polled_events)
        uv_poll_start(&client->socket_poll, events, on_socket);
    client->polled_events = events;
}

/* It is closed from its own callback, since whoever is sending may still be using it. */
static void hang_up_soon(struct client *client)
{
    client->broken = true;
    shutdown(client->socket, SHUT_RDWR); /* so that the poll fires */
}

static void send_message(struct outbox *outbox, const Pb__DaemonMessage *message, int fd)
{
    struct client *client = CONTAINER_OF(outbox, struct client, outbox);
    struct error err;
    if (frame_writer_push(&client->writer, &message->base, fd, &err) < 0 ||
        frame_writer_flush(&client->writer, client->socket, &err) < 0) {
        if (err.code != ERROR_DAEMON)
            log_line("client %d: %s", client->pid, err.message);
        hang_up_soon(client);
    } else if (message->body_case == PB__DAEMON_MESSAGE__BODY_FAILURE &&
               message->failure->code == PB__ERROR_CODE__ERROR_PROTOCOL) {
        hang_up_soon(client);
    }
    /* Only on_socket() goes back to reading, after the frames that it had put off. */
    if (client->broken || frame_writer_pending(&client->writer))
        update_poll(client);
}

static int greet(struct client *client, const Pb__Hello *hello, struct error *err)
{
    if (client->uid != geteuid())
        return error_set(err, ERROR_DAEMON, "this daemon serves only user %u, not user %u",
                         geteuid(), client->uid);
    if (hello->version == 0)
        return error_set(err, ERROR_PROTOCOL, "Hello has no version");
    for (size_t cpu = 0; cpu < MIN(8 * hello->cpus.len, CPU_SETSIZE); cpu++)
        if (hello->cpus.data[cpu / 8] >> cpu % 8 & 1)
            CPU_SET(cpu, &client->cpus);
    client->greeted = true;
    Pb__Welcome welcome = PB__WELCOME__INIT;
    welcome.version = MIN(hello->version, PROTOCOL_VERSION);
    welcome.release = STOKER_RELEASE;
    welcome.pid = getpid();
    OUTBOX_SEND(&client->outbox, welcome, WELCOME, &welcome, -1);
    return 0;
}

static int open_stream(struct client *client, const Pb__OpenStream *open, const int fds[2],
                       struct error *err)
{
    if (client->stream)
        return error_set(err, ERROR_PROTOCOL, "a connection has only one stream");
    if (!(client->stream = stream_new(&client->server->engine, &client->outbox)))
        return error_no_memory(err);
    server_clients_changed(client->server);
    client->stream->uid = client->uid;
    stream_open(client->stream, client->pid, open, fds[0], fds[1]);
    return 0;
}

static int start_sweep(struct client *client, const Pb__ClientMessage *message, int listing,
                       struct error *err)
{
    struct engine *engine = &client->server->engine;
    if (client->sweep)
        return error_set(err, ERROR_PROTOCOL,
                         "a connection builds only one index, or makes one check");
    if (message->body_case == PB__CLIENT_MESSAGE__BODY_BUILD_INDEX)
        client->sweep = indexer_start(engine, &client->outbox, message->build_index, listing, err);
    else
        client->sweep =
            checker_start(engine, &client->outbox, message->check_dataset, listing, err);
    if (!client->sweep)
        outbox_fail(&client->outbox, err, 0);
    server_clients_changed(client->server);
    return 0;
}

static int send_status(struct client *client, struct error *err)
{
    AUTO_FREE char *json = status_json(client->server, client->uid);
    if (!json)
        return error_no_memory(err);
    Pb__StatusReport report = PB__STATUS_REPORT__INIT;
    report.json = json;
    OUTBOX_SEND(&client->outbox, status, STATUS, &report, -1);
    return 0;
}

static int check_stream(const struct client *client, struct error *err)
{
    if (!client->stream || client->stream->state != STREAM_OPEN)
        return error_set(err, ERROR_PROTOCOL, "no stream is open");
    return 0;
}

/* A failure ends the connection. Whatever spares it is answered further down. */
static int dispatch(struct client *client, const Pb__ClientMessage *message, const int *fds,
                    struct error *err)
{
    struct server *server = client->server;
    int fd = fds[0];
    if (client->greeted == (message->body_case == PB__CLIENT_MESSAGE__BODY_HELLO))
        return error_set(err, ERROR_PROTOCOL, "Hello must come first, and only once");
    switch (message->body_case) {
    case PB__CLIENT_MESSAGE__BODY_HELLO:
        return greet(client, message->hello, err);
    case PB__CLIENT_MESSAGE__BODY_LIST_FOLDER:
    case PB__CLIENT_MESSAGE__BODY_LIST_SHARDS:
        return scans_join(&server->scans, &client->scan, message, err);
    case PB__CLIENT_MESSAGE__BODY_OPEN_STREAM:
        return open_stream(client, message->open_stream, fds, err);
    case PB__CLIENT_MESSAGE__BODY_REQUEST:
        return check_stream(client, err)
                   ?: stream_request(client->stream, message->request, fd, err);
    case PB__CLIENT_MESSAGE__BODY_RELEASE:
        return check_stream(client, err) ?: stream_release(client->stream, message->release, err);
    case PB__CLIENT_MESSAGE__BODY_PING:
        heartbeat_answer(client);
        return 0;
    case PB__CLIENT_MESSAGE__BODY_GET_STATUS:
        return send_status(client, err);
    case PB__CLIENT_MESSAGE__BODY_BUILD_INDEX:
    case PB__CLIENT_MESSAGE__BODY_CHECK_DATASET:
        return start_sweep(client, message, fd, err);
    case PB__CLIENT_MESSAGE__BODY_LIST_CACHES:
        cache_errand_start(&client->errand, &server->engine, &client->outbox,
                           message->list_caches->clear);
        return 0;
    case PB__CLIENT_MESSAGE__BODY_STOP:
        server_stop(server, "asked to");
        return 0;
    default:
        error_format(err, ERROR_UNSUPPORTED, 0, "stokerd %s does not know message %u",
                     STOKER_RELEASE,
                     message->base.n_unknown_fields ? message->base.unknown_fields[0].tag : 0);
        outbox_fail(&client->outbox, err, 0);
        return 0;
    }
}

/* Returns 1 if there was a frame. */
static int handle_frame(struct client *client, struct error *err)
{
    AUTO_FRAME struct frame frame = FRAME_INIT;
    int result = frame_reader_next(&client->reader, &frame, err);
    if (result <= 0)
        return result;
    Pb__ClientMessage *message = pb__client_message__unpack(NULL, frame.size, frame.data);
    if (!message)
        return error_set(err, ERROR_PROTOCOL, "a frame of %zu bytes is not a Stoker message",
                         frame.size);
    result = dispatch(client, message, frame.fds, err);
    pb__client_message__free_unpacked(message, NULL);
    return result < 0 ? -1 : 1;
}

/* Reads at most once, so that a flood from one client leaves the others their turns. */
static int serve(struct client *client, struct error *err)
{
    if (frame_writer_flush(&client->writer, client->socket, err) < 0)
        return -1;
    for (bool filled = false; !client->broken && !frame_writer_pending(&client->writer);) {
        int result = handle_frame(client, err);
        if (result == 0 && !filled) {
            result = frame_reader_fill(&client->reader, client->socket, err);
            filled = true;
        }
        if (result <= 0)
            return result;
    }
    return 0;
}

static void on_socket(uv_poll_t *poll, int status, int events)
{
    struct client *client = CONTAINER_OF(poll, struct client, socket_poll);
    struct error err;
    if (status == 0 && serve(client, &err) < 0) {
        if (err.code != ERROR_DAEMON || !client->greeted)
            outbox_fail(&client->outbox, &err, 0);
        if (err.code != ERROR_DAEMON)
            log_line("client %d: %s", client->pid, err.message);
        client_close(client);
    } else if (status < 0 || client->broken ||
               (events & (UV_DISCONNECT | UV_READABLE)) == UV_DISCONNECT) {
        client_close(client);
    } else {
        update_poll(client);
    }
}

/* A child of the trainer may keep the socket open, so the process itself is watched too. */
static void on_exit_of_peer(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    client_close(CONTAINER_OF(poll, struct client, pidfd_poll));
}

static void watch_peer(struct client *client)
{
    /* Without one (an old kernel, a peer in another PID namespace), the socket has to tell. */
    client->pidfd = client->pid > 0 ? (int)syscall(SYS_pidfd_open, client->pid, 0) : -1;
    if (client->pidfd < 0)
        return;
    if (uv_poll_init(&client->server->loop, &client->pidfd_poll, client->pidfd) < 0) {
        close_fd(&client->pidfd);
        return;
    }
    client->pidfd_poll.data = client;
    client->open_handles++;
    uv_poll_start(&client->pidfd_poll, UV_READABLE, on_exit_of_peer);
}

void client_start(struct server *server, int socket)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    struct client *client = calloc(1, sizeof(*client));
    if (!client || getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
        uv_poll_init(&server->loop, &client->socket_poll, socket) < 0) {
        log_line("cannot take on a client: %s", strerror(errno));
        free(client);
        close(socket);
        return;
    }
    client->server = server;
    client->socket = socket;
    client->socket_poll.data = client;
    client->open_handles = 1;
    client->outbox.send = send_message;
    client->pid = peer.pid;
    client->uid = peer.uid;
    scan_waiter_init(&client->scan, &client->outbox);
    list_append(&server->clients, &client->link);
    watch_peer(client);
    update_poll(client);
    server_clients_changed(server);
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct client *client = handle->data;
    if (--client->open_handles == 0)
        free(client);
}

void client_close(struct client *client)
{
    if (client->stream)
        stream_close(TAKE(client->stream));
    if (client->sweep)
        sweep_close(TAKE(client->sweep));
    scans_leave(&client->scan);
    cache_errand_leave(TAKE(client->errand));
    uv_close((uv_handle_t *)&client->socket_poll, on_handle_closed);
    if (client->pidfd >= 0)
        uv_close((uv_handle_t *)&client->pidfd_poll, on_handle_closed);
    close_fd(&client->socket);
    close_fd(&client->pidfd);
    frame_reader_clear(&client->reader);
    frame_writer_clear(&client->writer);
    list_remove(&client->link);
    server_clients_changed(client->server);
}
