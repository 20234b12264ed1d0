#include "daemon/pipeline/reuse/twins.h"

#include "daemon/pipeline/stream.h"

#define MOST_WINDOW (2 * GIB)
#define UNPLANNED_SAMPLE MIB /* a guess at one whose size only its file tells */

struct progress progress_of(const struct order *order, uint64_t samples_begun)
{
    uint64_t stride = MAX(order->stride, 1), start = order->first / stride;
    return (struct progress){order->seed,
                             stride,
                             order->first % stride,
                             order->epoch,
                             order->shuffle,
                             (int64_t)(start + samples_begun),
                             (int64_t)(start + order->count)};
}

static struct shelf *window_of(const struct stream *stream)
{
    return stream->reuse.shelves[SHELF_WINDOW];
}

static int64_t in_flight(const struct stream *stream)
{
    return (int64_t)stream->slot_limit * stream->batch_size;
}

/* How many of the leader's latest samples the other may still want: 0 if none, or too many. */
static int64_t lag_of(const struct stream *leader, const struct stream *other, int64_t reach)
{
    const struct progress *a = &leader->progress, *b = &other->progress;
    if (other == leader || window_of(other) != window_of(leader) || !a->stride ||
        a->stride != b->stride || a->rank != b->rank || a->seed != b->seed ||
        a->shuffle != b->shuffle)
        return 0;
    int64_t lag = a->begun - b->begun + ((int64_t)a->epoch - b->epoch) * b->end;
    return lag > reach || lag + in_flight(leader) <= 0 ? 0 : MAX(lag, 0) + in_flight(other);
}

static bool is_ahead(const struct stream *a, const struct stream *b)
{
    if (a->progress.epoch != b->progress.epoch)
        return a->progress.epoch > b->progress.epoch;
    return a->progress.begun != b->progress.begun ? a->progress.begun > b->progress.begun
                                                  : a->id < b->id;
}

void twins_update(struct stream *stream)
{
    struct engine *engine = stream->source.engine;
    if (!window_of(stream))
        return;
    uint64_t most = MIN(engine->budget.limit / 4, MOST_WINDOW), total = 0;
    uint64_t each = outputs_bytes(&stream->source.plan.outputs, 1) ?: UNPLANNED_SAMPLE;
    int64_t reach = (int64_t)(most / each);
    LIST_FOR_EACH (at, &engine->streams) {
        struct stream *leader = CONTAINER_OF(at, struct stream, link);
        if (window_of(leader) != window_of(stream))
            continue;
        int64_t lag = 0;
        bool in_front = true; /* those behind it need nothing more kept */
        LIST_FOR_EACH (next, &engine->streams) {
            const struct stream *other = CONTAINER_OF(next, struct stream, link);
            lag = MAX(lag, lag_of(leader, other, reach));
            in_front &= !lag_of(other, leader, reach) || is_ahead(leader, other);
        }
        leader->reuse.has_follower = lag > 0;
        total += in_front * lag * (each + KIB);
    }
    shelf_set_window(window_of(stream), MIN(total, most));
}
