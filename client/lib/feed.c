#include "client/lib/feed.h"

#include <fcntl.h>
#include <poll.h>

#include "client/lib/report.h"
#include "client/lib/transform.h"

#define FENCE_POLL_MS 1

/* Not before the first connection: a loader may be made before its process has forked or has chosen
 * a GPU, and a context would spoil the one and waste memory on the wrong card in the other. */
static int open_gpu(struct feed *feed, struct error *err)
{
    int device = feed->cursor->options->device;
    if (feed->gpu || device == DEVICE_CPU)
        return 0;
    if (gpu_port_open(&feed->gpu, device, err) < 0)
        return error_context(err, "device=\"cuda\"");
    const char *setting = getenv("STOKER_CUDA_UPLOAD");
    feed->upload_announced = setting && *setting && strcmp(setting, "0") != 0;
    if (feed->upload_announced)
        error_format(&feed->upload_reason, ERROR_DEVICE, 0, "STOKER_CUDA_UPLOAD is set");
    return 0;
}

int feed_init(struct feed *feed, const char *transform, struct error *err)
{
    const stoker_options *options = feed->cursor->options;
    Pb__OpenStream *open = &feed->open;
    pb__open_stream__init(open);
    open->batch_size = options->batch_size;
    open->dtype = options->dtype;
    open->layout = options->layout;
    open->ragged = options->ragged;
    open->compute = options->compute;
    open->cache = options->cache;
    open->decode = options->decode;
    open->color = options->color;
    open->exif_orientation = options->exif_orientation;
    open->truncated = options->truncated;
    if (transform_parse(open, transform, err) < 0)
        return -1;
    return link_init(&feed->link, options->socket, err);
}

void feed_clear(struct feed *feed)
{
    link_down(&feed->link);
    gpu_port_close(TAKE(feed->gpu));
    transform_clear(&feed->open);
}

int feed_set_transform(struct feed *feed, const char *transform, struct error *err)
{
    Pb__OpenStream open = feed->open;
    open.transform = NULL;
    open.n_transform = 0;
    if (transform_parse(&open, transform, err) < 0) {
        transform_clear(&open);
        return -1;
    }
    link_down(&feed->link);
    transform_clear(&feed->open);
    feed->open = open;
    return 0;
}

void feed_follow_batch_size(struct feed *feed)
{
    link_down(&feed->link);
    feed->open.batch_size = feed->cursor->options->batch_size;
}

static int ask_for_stream(struct feed *feed, struct error *err)
{
    Pb__Root root;
    Pb__Gpu gpu = PB__GPU__INIT;
    Pb__OpenStream open = feed->open;
    open.root = &root;
    feed->stream_open = false;
    feed->request = 0;
    if (feed->gpu) {
        gpu_port_forget_slots(feed->gpu);
        gpu.uuid = (ProtobufCBinaryData){sizeof(struct gpu_id), (uint8_t *)gpu_port_id(feed->gpu)};
        gpu.upload_reason = wire_text(feed->upload_reason.message);
        open.gpu = &gpu;
    }
    if (dataset_describe_root(feed->dataset, &root, err) < 0)
        return -1;
    open.annotated = feed->dataset->annotations_fd >= 0;
    AUTO_CLOSE int listing = fcntl(feed->dataset->fd, F_DUPFD_CLOEXEC, 0);
    AUTO_CLOSE int annotations =
        open.annotated ? fcntl(feed->dataset->annotations_fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (listing < 0 || (open.annotated && annotations < 0))
        return error_from_errno(err, "cannot send the dataset's listing");
    int fds[] = {take_fd(&listing), take_fd(&annotations)};
    if (session_send_all(feed->link.session, CLIENT_MESSAGE(open_stream, OPEN_STREAM, &open), fds,
                         open.annotated ? 2 : 1, err) < 0)
        return -1;
    feed->link.fresh = false;
    return 0;
}

void feed_report_progress(struct feed *feed, uint64_t taken)
{
    struct gauges *gauges = session_gauges(feed->link.session);
    if (!gauges)
        return;
    struct epoch_progress progress = cursor_progress(feed->cursor);
    gauges->rank = feed->cursor->options->rank;
    gauges->world_size = feed->cursor->options->world_size;
    gauges->epoch = progress.epoch;
    gauges->epoch_samples = progress.samples;
    gauges->epoch_taken = progress.taken;
    gauges->in_pass = cursor_batch_size(feed->cursor) > 0;
    gauges->taken += taken;
}

static void report_waiting(struct feed *feed, bool waiting)
{
    struct gauges *gauges = session_gauges(feed->link.session);
    if (gauges)
        gauges_set_waiting(gauges, clock_ns(CLOCK_MONOTONIC), waiting);
}

static void on_opened(struct feed *feed, const Pb__StreamOpened *opened)
{
    feed->stream_open = true;
    feed->stream_id = opened->id;
    feed->openings++;
    feed_report_progress(feed, 0);
    feed->shares_gpu = feed->gpu && opened->shares_gpu;
    if (!feed->gpu || feed->shares_gpu || feed->upload_announced)
        return;
    feed->upload_announced = true;
    warnings_add(feed->warnings,
                 "cuda:%d cannot share memory with the daemon (%.*s), so this process uploads each "
                 "batch itself, which is slower; see stokerctl doctor",
                 gpu_port_ordinal(feed->gpu), WIRE_TEXT_ARGS(opened->upload_reason));
}

int feed_open(struct feed *feed, int64_t deadline, struct error *err)
{
    if (open_gpu(feed, err) < 0)
        return -1;
    for (;;) {
        AUTO_INCOMING struct incoming incoming = INCOMING_INIT;
        int result = link_up(&feed->link, deadline, err);
        if (result > 0 && feed->link.fresh && ask_for_stream(feed, err) < 0)
            return -1;
        if (result <= 0 || feed->stream_open ||
            (result = link_receive(&feed->link, deadline, &incoming, err)) <= 0)
            return result;
        if (result != LINK_LOST &&
            incoming.message->body_case == PB__DAEMON_MESSAGE__BODY_STREAM_OPENED)
            on_opened(feed, incoming.message->stream_opened);
    }
}

static int send_request(struct feed *feed, struct error *err)
{
    int order;
    Pb__Request request = PB__REQUEST__INIT;
    request.id = ++feed->last_request;
    if (cursor_request(feed->cursor, &request, &order, err) < 0 ||
        session_send(feed->link.session, CLIENT_MESSAGE(request, REQUEST, &request), order, err) <
            0)
        return -1;
    feed->request = request.id;
    return 0;
}

/* After a failure here, feed_receive() asks again and reports it. */
void feed_restart(struct feed *feed)
{
    struct error later;
    feed->request = 0;
    feed_report_progress(feed, 0);
    if (feed->link.session && !feed->link.fresh && feed->stream_open &&
        !session_is_inherited(feed->link.session))
        send_request(feed, &later);
}

/* The next stream has host slots. Returns 0: nothing has arrived, and nothing has failed. */
static int stop_sharing(struct feed *feed, const struct error *reason)
{
    feed->upload_reason = *reason;
    link_down(&feed->link);
    return 0;
}

/* The daemon may be waiting for a slot that waits for a fence, and nothing wakes us for that. */
static int receive_and_fence(struct feed *feed, int64_t deadline, struct incoming *incoming,
                             struct error *err)
{
    for (bool urgent = false;; urgent = true) {
        int waiting = gpu_port_collect(feed->gpu, urgent, err), result = 0;
        if (waiting < 0)
            return -1;
        if (waiting == 0)
            return link_receive(&feed->link, deadline, incoming, err);
        if (waiting < MAX_WAITING_LOANS)
            result = link_receive(&feed->link, 0, incoming, err);
        if (result != 0 || (urgent && (now_ms() >= deadline || poll(NULL, 0, FENCE_POLL_MS) < 0)))
            return result;
    }
}

/* These return 1 if the message is the answer, and 0 if there is more to wait for. */

static int on_ready(struct feed *feed, const Pb__Ready *ready, int fd, stoker_batch **batch,
                    struct error *err)
{
    if (feed->shares_gpu && fd >= 0 && gpu_port_import(feed->gpu, ready, fd, err) < 0)
        return stop_sharing(feed, err);
    if (ready->request != feed->request)
        return 0;
    struct lease lease;
    int result = ready->samples == cursor_batch_size(feed->cursor)
                     ? session_claim(feed->link.session, ready, &lease, err)
                     : error_set(err, ERROR_PROTOCOL, "the daemon sent a batch of the wrong size");
    if (result > 0 && (result = batch_from_ready(ready, &lease, feed->gpu, batch, err)) == 0) {
        feed->link.losses = 0;
        return 1;
    }
    feed->request = 0;
    return result;
}

static int on_failure(struct feed *feed, const Pb__Failure *failure, struct error *err)
{
    if (failure->request != feed->request)
        return 0;
    feed->request = 0;
    error_from_failure(err, failure);
    return feed->shares_gpu && err->code == ERROR_DEVICE ? stop_sharing(feed, err) : 1;
}

static int on_message(struct feed *feed, const struct incoming *incoming, stoker_batch **batch,
                      struct error *err)
{
    switch (incoming->message->body_case) {
    case PB__DAEMON_MESSAGE__BODY_READY:
        return on_ready(feed, incoming->message->ready, incoming->fd, batch, err);
    case PB__DAEMON_MESSAGE__BODY_FAILURE:
        return on_failure(feed, incoming->message->failure, err);
    default:
        return 0;
    }
}

static void warn_of_loss(struct feed *feed)
{
    warnings_add(feed->warnings,
                 "the daemon on %s went away; going on from the same position with the next",
                 feed->link.address.sun_path);
}

bool feed_notice_loss(struct feed *feed)
{
    if (!session_has_ended(feed->link.session))
        return false;
    link_down(&feed->link);
    warn_of_loss(feed);
    return true;
}

static int await_answer(struct feed *feed, int64_t deadline, struct incoming *answer,
                        stoker_batch **batch, struct error *err)
{
    for (;; incoming_clear(answer)) {
        int result = feed_open(feed, deadline, err);
        if (result <= 0 || (!feed->request && (result = send_request(feed, err)) < 0))
            return result;
        report_waiting(feed, true);
        result = feed->gpu ? receive_and_fence(feed, deadline, answer, err)
                           : link_receive(&feed->link, deadline, answer, err);
        if (result <= 0 || (result != LINK_LOST && (result = on_message(feed, answer, batch, err))))
            return result;
        if (result == LINK_LOST && feed->link.losses == 1)
            warn_of_loss(feed);
    }
}

int feed_receive(struct feed *feed, int64_t deadline, struct incoming *answer, stoker_batch **batch,
                 struct error *err)
{
    int result = await_answer(feed, deadline, answer, batch, err);
    report_waiting(feed, false);
    return result;
}
