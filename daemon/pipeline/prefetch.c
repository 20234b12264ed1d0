#include "daemon/pipeline/prefetch.h"

#define GPU_BYTES_AHEAD (256 * MIB)
#define MOST_AHEAD (MAX_SLOTS / 2)
#define LEAST_AHEAD 2
#define WITH_TRAINER 2 /* the batch that it is using, and the one that it is about to let go of */

static unsigned behind_fences(const struct stream *stream)
{
    return stream->source.gpu ? 2 : 0;
}

static unsigned slots_for(const struct stream *stream, uint64_t ahead)
{
    uint64_t batch_bytes = outputs_bytes(&stream->source.plan.outputs, stream->batch_size);
    if (stream->source.gpu) /* that memory is the model's */
        ahead = batch_bytes ? MIN(ahead, GPU_BYTES_AHEAD / batch_bytes) : 0;
    return MAX(MIN(ahead, MOST_AHEAD), LEAST_AHEAD) + WITH_TRAINER + behind_fences(stream);
}

/* How many slots the ring would have with `bytes` more, or fewer if that is negative. */
static unsigned slots_with(const struct stream *stream, const struct ring_census *census,
                           int64_t bytes)
{
    uint64_t each = census->with_memory
                        ? census->bytes / census->with_memory
                        : outputs_bytes(&stream->source.plan.outputs, stream->batch_size);
    int64_t slots = each ? ((int64_t)census->bytes + bytes) / (int64_t)each : MAX_SLOTS;
    return (unsigned)MIN(MAX(slots, 0), MAX_SLOTS);
}

/* Growth stops while half of the rings' memory is still free, for streams that are yet to open. */
void prefetch_review(struct stream *stream)
{
    struct engine *engine = stream->source.engine;
    struct ring_census census = ring_count(&stream->ring);
    struct budget_report memory = budget_report(&engine->budget);
    int64_t rings = (int64_t)memory.used[BUDGET_RINGS];
    struct ring_memory allowed = allowance_look(&stream->source.user->memory);
    int64_t to_grow = (int64_t)allowed.room - (int64_t)allowed.limit / 2;
    unsigned affordable =
        slots_with(stream, &census, (int64_t)memory.current - (int64_t)memory.own - rings);
    uint64_t appetite = pool_appetite(&engine->pool, &stream->share);
    struct depth_bounds bounds = {
        .least = slots_for(stream, LEAST_AHEAD),
        .usual = slots_for(stream, divide_up(appetite, stream->batch_size)),
        .most = MIN(slots_for(stream, MOST_AHEAD), slots_with(stream, &census, to_grow)),
    };
    depth_bound(&stream->depth, bounds);
    affordable = MAX(affordable, WITH_TRAINER + behind_fences(stream));
    stream->depth_now = MIN(stream->depth.slots, affordable);
    stream->slot_limit = MAX(stream->slot_limit, stream->depth_now);
    if (census.with_memory > stream->depth_now)
        ring_shed(&stream->ring, census.with_memory - stream->depth_now);
}

/* A new slot's descriptor counts against the daemon's limit until the client has read it. */
static bool lacks_descriptors(struct engine *engine)
{
    uint64_t allowed = engine->descriptor_limit / 4, ahead = 0;
    if (list_length(&engine->streams) * MAX_SLOTS < allowed)
        return false;
    LIST_FOR_EACH (at, &engine->streams) {
        struct ring_census census = ring_count(&CONTAINER_OF(at, struct stream, link)->ring);
        ahead += census.filling + census.offered;
    }
    return ahead >= allowed;
}

/* A client may hold more than today's depth, on the strength of an earlier promise. */
int prefetch_next_slot(struct stream *stream)
{
    struct ring_census census = ring_count(&stream->ring);
    unsigned ahead = census.filling + census.offered;
    if (ahead == 0 || ahead + census.held < stream->depth_now) {
        int slot = ring_find_free(&stream->ring, stream->slot_limit);
        bool grows = ahead > 0 && slot >= 0 && !stream->ring.slots[slot].memory;
        return grows && lacks_descriptors(stream->source.engine) ? -1 : slot;
    }
    if (census.filling == 0 && census.offered >= LEAST_AHEAD)
        depth_note_rest(&stream->depth);
    return -1;
}

/* A client that was promised more might keep the only one, and then wait for the next in vain. */
unsigned prefetch_promise(struct stream *stream, uint64_t slot_bytes)
{
    if (stream->frugal)
        return 1;
    uint64_t room = allowance_look(&stream->source.user->memory).room;
    uint64_t more = stream->scarce || stream_rivals_starved(stream) > 0 ? 0 : room / slot_bytes;
    if (more > 0 && !outputs_fixed(&stream->source.plan.outputs))
        more--; /* the pieces wait beside their slot */
    return MIN(ring_count(&stream->ring).with_memory + more, stream->depth_now);
}
