/* Asking a daemon for its status, and stopping it. */
#include "client/lib/link.h"
#include "client/lib/report.h"

/* Returns 1 with the answer, or LINK_LOST. */
static int ask(const char *socket, const Pb__ClientMessage *question, int timeout_ms,
               struct incoming *answer, struct error *err)
{
    struct link link;
    int64_t deadline = deadline_after(timeout_ms);
    if (link_init(&link, socket, err) < 0 || link_find(&link, err) <= 0)
        return -1;
    int result = session_send(link.session, question, -1, err);
    while (result == 0) {
        result = link_receive(&link, deadline, answer, err);
        if (result == 0 && now_ms() >= deadline)
            result = error_set(err, ERROR_DAEMON, "the daemon on %s did not answer in %.1f seconds",
                               link.address.sun_path, timeout_ms / 1e3);
    }
    link_down(&link);
    return result;
}

static int get_status(const char *socket, int timeout_ms, char **json, struct error *err)
{
    AUTO_INCOMING struct incoming answer = INCOMING_INIT;
    Pb__GetStatus question = PB__GET_STATUS__INIT;
    if (ask(socket, CLIENT_MESSAGE(get_status, GET_STATUS, &question), timeout_ms, &answer, err) <
        0)
        return -1;
    if (!answer.message || answer.message->body_case != PB__DAEMON_MESSAGE__BODY_STATUS)
        return error_set(err, ERROR_DAEMON, "the daemon hung up without giving its status");
    return (*json = strdup(answer.message->status->json)) ? 0 : error_no_memory(err);
}

stoker_status stoker_daemon_status(const char *socket, int timeout_ms, char **json)
{
    struct error err;
    return get_status(socket, timeout_ms, json, &err) < 0 ? report(&err) : STOKER_OK;
}

stoker_status stoker_daemon_stop(const char *socket, int timeout_ms)
{
    struct error err;
    AUTO_INCOMING struct incoming answer = INCOMING_INIT;
    Pb__Stop stop = PB__STOP__INIT;
    int result = ask(socket, CLIENT_MESSAGE(stop, STOP, &stop), timeout_ms, &answer, &err);
    return result < 0 ? report(&err) : STOKER_OK;
}
