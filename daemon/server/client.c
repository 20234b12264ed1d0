#include "daemon/server/client.h"

#include <sys/socket.h>

#include "daemon/pipeline/known.h"
#include "daemon/pipeline/opening.h"
#include "daemon/pipeline/sweeps/checker.h"
#include "daemon/pipeline/sweeps/indexer.h"
#include "daemon/server/admission.h"
#include "daemon/server/caches.h"
#include "daemon/server/heartbeat.h"
#include "daemon/server/peer.h"
#include "daemon/server/server.h"
#include "daemon/server/status.h"
#include "daemon/system/log.h"

#define KEPT_BUFFER (64 * KIB)

static void on_socket(uv_poll_t *poll, int status, int events);

/* A client that does not read is not listened to, which bounds what can queue up for it. */
static void update_poll(struct client *client)
{
    bool writing = client->broken || frame_writer_pending(&client->writer);
    int events = UV_DISCONNECT;
    if (client->broken || !paced_is_held(&client->paced))
        events |= writing ? UV_WRITABLE : UV_READABLE;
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
            log_line("client %d: %s", client->caller.who.pid, err.message);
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
    if (!client->server->config->shared && client->caller.who.uid != geteuid())
        return error_set(err, ERROR_DAEMON, "this daemon serves only user %u, not user %u",
                         geteuid(), client->caller.who.uid);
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

/* A child of the trainer may keep the socket open, so the process itself is watched too. */
static void on_exit_of_peer(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    client_close(CONTAINER_OF(poll, struct client, pidfd_poll));
}

static void watch_peer(struct client *client)
{
    if (client->pidfd >= 0)
        return;
    if ((client->pidfd = peer_watch(client->caller.who.pid)) < 0) {
        if (errno == ESRCH)
            hang_up_soon(client);
        return;
    }
    if (uv_poll_init(&client->server->loop, &client->pidfd_poll, client->pidfd) < 0) {
        close_fd(&client->pidfd);
        return;
    }
    client->pidfd_poll.data = client;
    client->open_handles++;
    uv_poll_start(&client->pidfd_poll, UV_READABLE, on_exit_of_peer);
}

static int open_stream(struct client *client, const Pb__OpenStream *open, const int fds[2],
                       struct error *err)
{
    if (client->stream)
        return error_set(err, ERROR_PROTOCOL, "a connection has only one stream");
    if (!(client->stream = stream_new(&client->server->engine, &client->caller, &client->outbox)))
        return error_no_memory(err);
    watch_peer(client);
    server_clients_changed(client->server);
    stream_open(client->stream, &client->caller.who, open, fds[0], fds[1]);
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
        client->sweep = indexer_start(engine, &client->caller, &client->outbox,
                                      message->build_index, listing, err);
    else
        client->sweep = checker_start(engine, &client->caller, &client->outbox,
                                      message->check_dataset, listing, err);
    if (!client->sweep)
        outbox_fail(&client->outbox, err, 0);
    watch_peer(client);
    server_clients_changed(client->server);
    return 0;
}

static int send_status(struct client *client, struct error *err)
{
    AUTO_FREE char *json = status_json(client->server, client->caller.who.uid);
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

/* Streams look for unknown fields by themselves. */
static int check_allowed(const struct client *client, const Pb__ClientMessage *message,
                         struct error *err)
{
    const struct limits *limits = &client->server->engine.policy->limits;
    switch (message->body_case) {
    case PB__CLIENT_MESSAGE__BODY_OPEN_STREAM:
        return user_check_errands(client->caller.user, limits, err);
    case PB__CLIENT_MESSAGE__BODY_LIST_FOLDER:
    case PB__CLIENT_MESSAGE__BODY_LIST_SHARDS:
    case PB__CLIENT_MESSAGE__BODY_BUILD_INDEX:
    case PB__CLIENT_MESSAGE__BODY_CHECK_DATASET:
    case PB__CLIENT_MESSAGE__BODY_LIST_CACHES:
        return check_known(&message->base, err)
                   ?: user_check_errands(client->caller.user, limits, err);
    case PB__CLIENT_MESSAGE__BODY_STOP:
        if (is_administrator(client->caller.who.uid))
            return check_known(&message->base, err);
        return error_set(err, ERROR_ARGUMENT, "only root may stop a shared daemon");
    default:
        return 0;
    }
}

/* A failure ends the connection. Whatever spares it is answered further down. */
static int dispatch(struct client *client, const Pb__ClientMessage *message, const int *fds,
                    struct error *err)
{
    struct server *server = client->server;
    int fd = fds[0];
    if (client->greeted == (message->body_case == PB__CLIENT_MESSAGE__BODY_HELLO))
        return error_set(err, ERROR_PROTOCOL, "Hello must come first, and only once");
    if (check_allowed(client, message, err) < 0) {
        outbox_fail(&client->outbox, err, 0);
        return 0;
    }
    switch (message->body_case) {
    case PB__CLIENT_MESSAGE__BODY_HELLO:
        return greet(client, message->hello, err);
    case PB__CLIENT_MESSAGE__BODY_LIST_FOLDER:
    case PB__CLIENT_MESSAGE__BODY_LIST_SHARDS:
        return scans_join(&server->scans, &client->scan, &client->caller, message, err);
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
        cache_errand_start(&client->errand, &server->engine, client->caller.user, &client->outbox,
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

/* Returns 1 if there was a frame. Giving back a slot is the one thing that is free of charge: a
 * client can do it only as fast as it is served. */
static int handle_frame(struct client *client, bool *free_of_charge, struct error *err)
{
    AUTO_FRAME struct frame frame = FRAME_INIT;
    int result = frame_reader_next(&client->reader, &frame, err);
    if (result <= 0)
        return result;
    Pb__ClientMessage *message =
        wire_unpack(&pb__client_message__descriptor, frame.data, frame.size);
    if (!message && errno == ENOMEM)
        return error_set(err, ERROR_MEMORY, "out of memory for a message of %zu bytes", frame.size);
    if (!message && errno == E2BIG)
        return error_set(err, ERROR_PROTOCOL,
                         "a message of %zu bytes has too many parts to unpack in %d MiB",
                         frame.size, MAX_UNPACKED_MIB);
    if (!message)
        return error_set(err, ERROR_PROTOCOL, "a frame of %zu bytes is not a Stoker message",
                         frame.size);
    *free_of_charge = message->body_case == PB__CLIENT_MESSAGE__BODY_RELEASE &&
                      !message->release->retire && frame.size < 64;
    result = dispatch(client, message, frame.fds, err);
    pb__client_message__free_unpacked(message, NULL);
    return result < 0 ? -1 : 1;
}

static bool may_go_on(struct client *client)
{
    return !client->broken && !frame_writer_pending(&client->writer) &&
           !pacing_hold(&client->server->pacing, &client->paced);
}

/* Reads at most once, so that a flood from one client leaves the others their turns. */
static int serve(struct client *client, struct error *err)
{
    int64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    int result = frame_writer_flush(&client->writer, client->socket, err) < 0 ? -1 : 1;
    for (bool filled = false, free_of_charge = false; result > 0 && may_go_on(client);) {
        result = handle_frame(client, &free_of_charge, err);
        if (result == 0 && !filled) {
            filled = true;
            if ((result = frame_reader_fill(&client->reader, client->socket, err)) > 0)
                continue;
        }
        int64_t spent = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;
        before += spent;
        if (!free_of_charge)
            paced_charge(&client->paced, spent, client->stream != NULL);
    }
    return result;
}

static void take_turn(struct client *client, bool peer_has_left)
{
    struct error err;
    struct frame_reader *reader = &client->reader;
    if (serve(client, &err) < 0) {
        if (err.code != ERROR_DAEMON || !client->greeted)
            outbox_fail(&client->outbox, &err, 0);
        if (err.code != ERROR_DAEMON)
            log_line("client %d: %s", client->caller.who.pid, err.message);
        client_close(client);
    } else if (client->broken || peer_has_left) {
        client_close(client);
    } else if (admission_review(client)) {
        if (reader->capacity > KEPT_BUFFER && reader->start == reader->end && !reader->fd_count)
            frame_reader_clear(reader);
        update_poll(client);
    }
}

static void on_socket(uv_poll_t *poll, int status, int events)
{
    struct client *client = CONTAINER_OF(poll, struct client, socket_poll);
    if (status < 0)
        client_close(client);
    else
        take_turn(client, (events & (UV_DISCONNECT | UV_READABLE)) == UV_DISCONNECT);
}

static void on_resumed(struct paced *paced)
{
    take_turn(CONTAINER_OF(paced, struct client, paced), false);
}

static int take_on(struct client *client, struct server *server, int socket)
{
    struct caller *caller = &client->caller;
    struct engine *engine = &server->engine;
    if (peer_identify(socket, &caller->who) < 0 ||
        !(caller->user = users_find(&server->users, caller->who.uid, &engine->budget,
                                    &engine->policy->limits)))
        return -1;
    errno = -uv_poll_init(&server->loop, &client->socket_poll, socket);
    return errno ? -1 : 0;
}

static void client_free(struct client *client)
{
    if (client)
        free(client->caller.who.groups);
    free(client);
}

void client_start(struct server *server, int socket)
{
    struct client *client = calloc(1, sizeof(*client));
    if (!client || take_on(client, server, socket) < 0) {
        log_line("cannot take on a client: %s", strerror(errno));
        client_free(client);
        close(socket);
        return;
    }
    client->server = server;
    client->socket = socket;
    client->pidfd = -1;
    client->socket_poll.data = client;
    client->open_handles = 1;
    client->outbox.send = send_message;
    client->caller.user->connections++;
    paced_init(&client->paced, client->caller.user, on_resumed);
    scan_waiter_init(&client->scan, &client->outbox);
    list_append(&server->clients, &client->link);
    update_poll(client);
    server_clients_changed(server);
    admission_review(client);
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct client *client = handle->data;
    if (--client->open_handles == 0)
        client_free(client);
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
    paced_leave(&client->paced);
    admission_leave(client);
    client->caller.user->connections--;
    list_remove(&client->link);
    server_clients_changed(client->server);
}
