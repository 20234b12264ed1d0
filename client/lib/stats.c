#include "client/lib/stats.h"

#include "client/lib/json_text.h"
#include "client/lib/report.h"

void stats_clear(struct stats_query *query)
{
    session_close(TAKE(query->session));
}

static int ask(struct stats_query *query, const struct feed *feed, struct error *err)
{
    if (query->session && query->opening == feed->openings)
        return 0;
    stats_clear(query);
    query->opening = feed->openings;
    Pb__GetStatus question = PB__GET_STATUS__INIT;
    if (session_connect(&feed->link.address, &query->session, err) <= 0)
        return -1;
    return session_send(query->session, CLIENT_MESSAGE(get_status, GET_STATUS, &question), -1, err);
}

static int pick_stream(const Pb__DaemonMessage *answer, uint64_t id, char **json, struct error *err)
{
    if (answer->body_case == PB__DAEMON_MESSAGE__BODY_FAILURE)
        return error_from_failure(err, answer->failure);
    if (answer->body_case != PB__DAEMON_MESSAGE__BODY_STATUS)
        return error_set(err, ERROR_PROTOCOL, "the daemon did not answer with its status");
    AUTO_JSON json_object *status = parse_json(answer->status->json, err);
    if (!status)
        return -1;
    json_object *streams = json_object_object_get(status, "streams");
    size_t count =
        json_object_is_type(streams, json_type_array) ? json_object_array_length(streams) : 0;
    for (size_t i = 0; i < count; i++) {
        json_object *stream = json_object_array_get_idx(streams, i);
        if (json_object_get_uint64(json_object_object_get(stream, "id")) != id)
            continue;
        errno = 0; /* json-c may leave a part out for want of memory, and give the rest */
        const char *text = json_object_to_json_string_ext(stream, JSON_C_TO_STRING_NOSLASHESCAPE);
        return text && errno != ENOMEM && (*json = strdup(text)) ? 1 : error_no_memory(err);
    }
    return error_set(err, ERROR_PROTOCOL, "the daemon's status lacks this loader");
}

int stats_fetch(struct stats_query *query, struct feed *feed, int64_t deadline, char **json,
                struct error *err)
{
    for (;;) {
        AUTO_INCOMING struct incoming answer = INCOMING_INIT;
        int result = feed_open(feed, deadline, err);
        if (result <= 0)
            return result;
        result = ask(query, feed, err) < 0
                     ? -1
                     : session_receive(query->session, deadline, &answer, err);
        if (result == 0)
            return 0;
        stats_clear(query);
        /* Otherwise the answer may be the next daemon's, where the number means another stream. */
        if (!feed_notice_loss(feed))
            return result < 0 ? -1 : pick_stream(answer.message, feed->stream_id, json, err);
    }
}
