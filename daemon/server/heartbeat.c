#include "daemon/server/heartbeat.h"

#include "daemon/pipeline/stuck_read.h"
#include "daemon/pipeline/sweeps/sweep.h"

void heartbeat_answer(struct client *client)
{
    const struct stream *stream = client->stream;
    const struct sweep *sweep = client->sweep;
    Pb__Pong pong = PB__PONG__INIT;
    struct stuck_read stuck;
    if ((stream && find_stuck_read(&stream->source, &stream->share, &stuck)) ||
        (sweep && find_stuck_read(&sweep->source, &sweep->share, &stuck)) ||
        scan_waiter_find_stuck(&client->scan, &stuck)) {
        pong.stuck_path = wire_text(stuck.path.text);
        pong.stuck_seconds = stuck.seconds;
    }
    OUTBOX_SEND(&client->outbox, pong, PONG, &pong, -1);
}
