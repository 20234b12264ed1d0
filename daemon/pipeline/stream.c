#include "daemon/pipeline/stream.h"

#include "daemon/pipeline/announce.h"
#include "daemon/pipeline/prefetch.h"

#define FIRST_PATIENCE_MS 5000
#define MAX_PATIENCE_MS 320000
#define IDLE_UNDER_PRESSURE_MS 1000 /* the patience of all streams while one is starved */
#define SCARCE_RETRY_MS 20
#define GIVE_WAY_MS 1000
#define STARVED_LIMIT_MS 10000

/* Batches that are in flight keep it, since their workers read the order. */
struct request {
    uint64_t id;
    struct order order;
    uint64_t samples_begun, batches_begun;
    struct file_counts files;
    unsigned users;
};

static void pump(struct stream *stream);

static void request_unref(struct request *request)
{
    if (request && --request->users == 0) {
        order_clear(&request->order);
        free(request);
    }
}

/* The workers' time that the stream has left unused, for want of a slot or of its files. */
static int64_t idle_since(const struct stream *stream, const struct reading *before)
{
    const struct reading *now = &stream->meter.now;
    int64_t threads = stream->source.engine->pool.active, busy = now->busy - before->busy;
    int64_t unused = stream->share.depth ? threads * busy - (now->working - before->working) : 0;
    return threads * (now->at - before->at - busy) + MAX(unused, 0);
}

void stream_measure(struct stream *stream)
{
    const struct tickets *tickets = stream->ring.tickets.data;
    struct ring_census census = ring_count(&stream->ring);
    struct reading before = stream->meter.now;
    meter_update(&stream->meter, &tickets->gauges, clock_ns(CLOCK_MONOTONIC), census.filling > 0,
                 census.offered == 0);
    thrift_note_idle(&stream->reuse.thrift, idle_since(stream, &before));
}

/* A stream that waits for its user's quota is no concern of other users. */
static void set_starved(struct stream *stream, bool starved)
{
    struct source *source = &stream->source;
    if (stream->starved_among)
        --*TAKE(stream->starved_among);
    stream->starved_at = starved ? stream->starved_at ?: now_ms() : 0;
    if (!starved)
        return;
    stream->starved_among = allowance_look(&source->user->memory).by_quota
                                ? &source->user->starved_streams
                                : &source->engine->starved_streams;
    ++*stream->starved_among;
}

static bool is_starved_by(const struct stream *stream, const struct stream *other)
{
    return stream->starved_among == &other->source.engine->starved_streams ||
           stream->starved_among == &other->source.user->starved_streams;
}

static void count_in_flight(struct stream *stream, int change)
{
    stream->in_flight += change;
    stream->source.engine->batches_in_flight += change;
}

static void forget_batch(struct batch *batch)
{
    list_remove(&batch->link);
    request_unref(batch->request);
    batch_free(batch);
}

static void discard_batch(struct batch *batch)
{
    ring_end_filling(&batch->stream->ring, batch->slot, batch->memory);
    forget_batch(batch);
}

/* Batches that the pool still has come back by themselves. */
static void abandon_batches(struct stream *stream)
{
    LIST_FOR_EACH (at, &stream->batches) {
        struct batch *batch = CONTAINER_OF(at, struct batch, link);
        list_remove(&batch->link);
        if (batch->done)
            discard_batch(batch);
        else
            pool_cancel(&stream->source.engine->pool, &batch->work);
    }
}

static void end_request(struct stream *stream)
{
    abandon_batches(stream);
    request_unref(TAKE(stream->request));
    set_starved(stream, false);
}

static void fail_request(struct stream *stream, const struct error *err)
{
    outbox_fail(stream->outbox, err, stream->request->id);
    end_request(stream);
}

static void free_stream(uv_handle_t *timer)
{
    struct stream *stream = CONTAINER_OF(timer, struct stream, timer);
    stream->source.user->errands--;
    free(stream);
}

static void close_slowly(struct task *task)
{
    struct stream *stream = CONTAINER_OF(task, struct stream, closing);
    gpu_ring_close(stream->source.gpu);
    reuse_close(&stream->reuse);
}

static void close_timer(struct task *task)
{
    uv_close((uv_handle_t *)&CONTAINER_OF(task, struct stream, closing)->timer, free_stream);
}

static void free_when_quiet(struct stream *stream)
{
    if (stream->in_flight > 0 || stream->state == STREAM_OPENING)
        return;
    ring_clear(&stream->ring);
    plan_clear(&stream->source.plan);
    listing_unmap(&stream->source.listing);
    annotations_unmap(&stream->source.annotations);
    root_close(&stream->source.root);
    struct error ignored;
    stream->closing = (struct task){.run = close_slowly, .finish = close_timer, .name = "close"};
    if (task_start(&stream->closing, &stream->source.engine->mailbox, &ignored) < 0) {
        close_slowly(&stream->closing);
        close_timer(&stream->closing);
    }
}

void stream_close(struct stream *stream)
{
    stream->outbox = NULL;
    list_remove(&stream->link);
    if (stream->state == STREAM_OPEN)
        twins_update(stream);
    uv_timer_stop(&stream->timer);
    pool_set_node(&stream->source.engine->pool, &stream->share, NO_NODE);
    end_request(stream);
    free_when_quiet(stream);
}

static void on_rested(struct letter *letter)
{
    struct stream *stream = CONTAINER_OF(letter, struct stream, rested);
    count_in_flight(stream, -1);
    if (!stream->outbox)
        free_when_quiet(stream);
}

static void give_back_scratch(struct stream *stream)
{
    if (!stream->source.gpu || !gpu_ring_bytes(stream->source.gpu).scratch)
        return;
    stream->rested.deliver = on_rested;
    stream->resting = (struct upload){
        .ring = stream->source.gpu, .engine = stream->source.engine, .letter = &stream->rested};
    count_in_flight(stream, 1);
    gpu_ring_upload(&stream->resting);
}

/* A client that comes back finds its offer withdrawn, and asks again. */
static void give_back_memory(struct stream *stream)
{
    if (stream->in_flight > 0)
        return;
    if (ring_withdraw(&stream->ring) > 0) {
        stream->interrupted = true;
        end_request(stream);
    }
    ring_trim(&stream->ring);
    give_back_scratch(stream);
}

static void starve(struct stream *stream, const struct error *err)
{
    set_starved(stream, true);
    if (now_ms() - stream->starved_at > STARVED_LIMIT_MS) {
        fail_request(stream, err);
        return;
    }
    LIST_FOR_EACH (at, &stream->source.engine->streams) {
        struct stream *other = CONTAINER_OF(at, struct stream, link);
        if (!is_starved_by(stream, other))
            continue;
        if (other != stream && now_ms() - other->active_at > IDLE_UNDER_PRESSURE_MS)
            give_back_memory(other);
        else if (!other->request)
            ring_trim(&other->ring);
    }
}

static void observe_trainer(struct stream *stream)
{
    struct balance *balance = &stream->compute.balance;
    if (!balance_observe(balance, clock_ns(CLOCK_MONOTONIC), ring_count(&stream->ring).offered,
                         stream->depth_now))
        return;
    LIST_FOR_EACH (at, &stream->source.engine->streams)
        balance_join(&CONTAINER_OF(at, struct stream, link)->compute.balance, balance);
}

static void offer(struct stream *stream, struct batch *batch)
{
    struct error err;
    Pb__Ready ready = PB__READY__INIT;
    ready.request = batch->request->id;
    ready.slot = batch->slot;
    if (compute_is_balanced(&stream->compute, stream->source.engine))
        observe_trainer(stream);
    stream_measure(stream);
    meter_note_offer(&stream->meter, batch->work.count);
    depth_note_offer(&stream->depth, ring_count(&stream->ring).offered);
    ring_end_filling(&stream->ring, batch->slot, batch->memory);
    ready.ticket = ring_offer(&stream->ring, batch->slot);
    ready.slots = prefetch_promise(stream, batch->memory->host.size);
    int result =
        announce_batch(stream->outbox, batch, &ready, compute_warning(&stream->compute), &err);

    stream->samples += batch->work.count;
    stream->batch_count++;
    stream->source.engine->samples += batch->work.count;
    forget_batch(batch);
    if (result < 0)
        fail_request(stream, &err);
}

static void begin_again_from(struct stream *stream, const struct batch *batch)
{
    batch->request->samples_begun = batch->first;
    batch->request->batches_begun = batch->number;
    abandon_batches(stream);
}

/* Where only the files tell a batch's size, nothing is reserved for it, and it may have failed only
 * because of its neighbours. From then on the stream makes one batch at a time. */
static bool retry_alone(struct stream *stream, const struct batch *batch)
{
    if (batch->error.code != ERROR_MEMORY || outputs_fixed(&stream->source.plan.outputs) ||
        stream->frugal)
        return false;
    stream->frugal = true;
    begin_again_from(stream, batch);
    return true;
}

static void offer_finished(struct stream *stream)
{
    while (!list_empty(&stream->batches)) {
        struct batch *batch = CONTAINER_OF(stream->batches.next, struct batch, link);
        if (!batch->done)
            return;
        if (batch->error.code == ERROR_NONE && !compute_accept(&stream->compute, batch)) {
            begin_again_from(stream, batch);
            return;
        }
        if (batch->error.code == ERROR_NONE)
            batch_count_files(batch, &batch->request->files);
        if (batch->error.code == ERROR_NONE) {
            offer(stream, batch);
        } else if (!retry_alone(stream, batch)) {
            announce_failure(stream->outbox, batch, batch->request->id);
            end_request(stream);
        }
    }
}

static void on_batch_done(struct letter *letter)
{
    struct batch *batch = CONTAINER_OF(letter, struct batch, work.letter);
    struct stream *stream = batch->stream;
    count_in_flight(stream, -1);
    batch->done = true;
    if (batch->handed_at)
        meter_note_gpu(&stream->meter, batch->handed_at, clock_ns(CLOCK_MONOTONIC));
    if (list_empty(&batch->link)) /* abandoned */
        discard_batch(batch);
    if (!stream->outbox) {
        free_when_quiet(stream);
        return;
    }
    offer_finished(stream);
    pump(stream);
}

/* Not for ever, since the one that has waited longest may need more than anyone can give up. */
static bool must_give_way(struct stream *stream)
{
    int64_t since = stream->starved_at ?: now_ms();
    if (stream_rivals_starved(stream) == 0 || now_ms() - since > GIVE_WAY_MS)
        return false;
    LIST_FOR_EACH (at, &stream->source.engine->streams) {
        const struct stream *other = CONTAINER_OF(at, struct stream, link);
        if (is_starved_by(other, stream) && since - other->starved_at > SCARCE_RETRY_MS)
            return true;
    }
    return false;
}

/* While another stream is starved, this one makes do with a single slot in circulation, and gives
 * up even that if the other stays starved. */
static int find_memory(struct stream *stream, unsigned slot, uint64_t bytes, struct error *err)
{
    struct ring_census census = ring_count(&stream->ring);
    bool sparing = stream->frugal || stream_rivals_starved(stream) > (stream->starved_at != 0);
    bool circulating = census.filling + census.offered > 0;
    bool waits = circulating ? sparing : must_give_way(stream);
    if (stream->frugal || waits)
        ring_trim(&stream->ring);
    if (waits)
        return error_no_memory(err);
    return ring_provide(&stream->ring, slot, &stream->source.user->memory, bytes, err);
}

/* Comes before the slot, so that slots never take the room that mixing needs. */
static int begin_mixing(struct stream *stream, uint32_t count, struct mixing **mixing,
                        struct error *err)
{
    const struct mixer *mixer = &stream->source.plan.mixer;
    const struct request *request = stream->request;
    if (!mixer->pairing ||
        (*mixing = mixing_new(mixer, &stream->source.user->memory, &request->order,
                              request->samples_begun, count, err)))
        return 0;
    if (ring_count(&stream->ring).filling == 0)
        ring_trim(&stream->ring);
    return -1;
}

static int begin_batch(struct stream *stream, unsigned slot, struct error *err)
{
    const struct source *source = &stream->source;
    struct request *request = stream->request;
    struct pool *pool = &source->engine->pool;
    int count =
        order_batch_size(&request->order, request->batches_begun, request->samples_begun, err);
    AUTO_MIXING struct mixing *mixing = NULL;
    if (count < 0 || begin_mixing(stream, count, &mixing, err) < 0)
        return -1;
    uint32_t most = MAX((uint32_t)count, stream->batch_size);
    uint64_t bytes = outputs_bytes(&source->plan.outputs, most);
    struct program_sizes sizes =
        compute_next(&stream->compute, source, most, MAX(bytes, stream->ring.slots[slot].bytes));
    if (find_memory(stream, slot, MAX(bytes, sizes.upload), err) < 0)
        return -1;
    struct batch *batch = batch_new(source, &request->order, request->samples_begun, count,
                                    pool_job_size(pool, &stream->share, count));
    if (!batch)
        return error_no_memory(err);
    batch->work.letter.deliver = on_batch_done;
    batch->mixing = TAKE(mixing);
    batch->stream = stream;
    batch->request = request;
    batch->number = request->batches_begun;
    batch->slot = slot;
    batch->memory = ring_begin_filling(&stream->ring, slot);
    batch->upload.slot_bytes = bytes;
    compute_assign(&stream->compute, batch, sizes);
    list_append(&stream->batches, &batch->link);
    request->users++;
    request->samples_begun += count;
    request->batches_begun++;
    stream->progress = progress_of(&request->order, request->samples_begun);
    twins_update(stream);
    count_in_flight(stream, 1);
    pool_submit(pool, &stream->share, &batch->work);
    return 0;
}

/* A batch that cannot begin is tried again after each of those before it, and only then fails. */
static void cannot_begin(struct stream *stream, const struct error *err)
{
    struct ring_census census = ring_count(&stream->ring);
    stream->scarce = true;
    if (census.filling > 0)
        return;
    if (err->code == ERROR_ARGUMENT)
        fail_request(stream, err);
    else if (census.offered == 0)
        starve(stream, err);
}

static bool has_more(const struct stream *stream)
{
    return stream->request && stream->request->samples_begun < stream->request->order.count;
}

static void begin_batches(struct stream *stream)
{
    prefetch_review(stream);
    stream->scarce &= !has_more(stream);
    while (has_more(stream)) {
        struct error err;
        int slot = prefetch_next_slot(stream);
        if (slot < 0)
            return;
        if (begin_batch(stream, slot, &err) < 0) {
            cannot_begin(stream, &err);
            return;
        }
        set_starved(stream, false);
    }
}

/* Nothing announces that memory has come free or that an offer was claimed, so a stream that is
 * short of memory looks again at intervals. One that has given its memory back sets no timer. */
static void attend(uv_timer_t *timer)
{
    struct stream *stream = CONTAINER_OF(timer, struct stream, timer);
    begin_batches(stream);
    stream_measure(stream);
    int64_t patience = stream->active_at + stream->patience_ms - now_ms();
    if (stream->starved_at || (patience > 0 && stream->scarce && has_more(stream)))
        uv_timer_start(timer, attend, SCARCE_RETRY_MS, 0);
    else if (patience > 0)
        uv_timer_start(timer, attend, patience, 0);
    else
        give_back_memory(stream);
}

/* The client or a worker has done something. */
static void pump(struct stream *stream)
{
    stream->active_at = now_ms();
    attend(&stream->timer);
}

static int begin_request(struct stream *stream, const Pb__Request *wire, int fd, struct error *err)
{
    AUTO_FREE struct request *request = calloc(1, sizeof(*request));
    if (!request)
        return error_no_memory(err);
    if (order_init(&request->order, wire, fd, stream->source.listing.header.samples,
                   stream->batch_size, err) < 0)
        return -1;
    request->id = wire->id;
    request->users = 1;
    stream->request = TAKE(request);
    return 0;
}

int stream_request(struct stream *stream, const Pb__Request *request, int fd, struct error *err)
{
    if (request->id == 0)
        return error_set(err, ERROR_PROTOCOL, "a Request has no id");
    end_request(stream);
    ring_withdraw(&stream->ring);
    compute_begin_request(&stream->compute);
    depth_restart(&stream->depth);
    /* A trainer with long steps should not lose its prefetched batches at each one. */
    if (stream->interrupted && request->count > 0)
        stream->patience_ms = MIN(2 * stream->patience_ms, MAX_PATIENCE_MS);
    stream->interrupted = false;
    if (request->count > 0 && begin_request(stream, request, fd, err) < 0)
        outbox_fail(stream->outbox, err, request->id);
    pump(stream);
    return 0;
}

int stream_release(struct stream *stream, const Pb__Release *release, struct error *err)
{
    if (ring_release(&stream->ring, release->slot, release->retire, err) < 0)
        return -1;
    if (stream->frugal) /* the batch that is being made may be waiting for that memory */
        ring_trim(&stream->ring);
    pump(stream);
    return 0;
}

struct stream *stream_new(struct engine *engine, const struct caller *caller, struct outbox *outbox)
{
    struct stream *stream = calloc(1, sizeof(*stream));
    if (!stream)
        return NULL;
    stream->source.reuse = &stream->reuse;
    stream->source.stages = &stream->meter.stages;
    stream->outbox = outbox;
    meter_init(&stream->meter, &stream->share);
    stream->patience_ms = FIRST_PATIENCE_MS;
    source_init(&stream->source, &stream->share, engine, caller);
    list_init(&stream->link);
    list_init(&stream->batches);
    uv_timer_init(engine->loop, &stream->timer);
    return stream;
}
