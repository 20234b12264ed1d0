/* A loader: keeps a stream open on some daemon, and asks it for whatever follows the cursor. */
#include <fcntl.h>

#include "client/lib/batch.h"
#include "client/lib/dataset.h"
#include "client/lib/report.h"
#include "client/lib/state.h"
#include "client/lib/transform.h"
#include "client/lib/warnings.h"

struct stoker_loader {
    stoker_dataset *dataset;
    struct stoker_options options;
    Pb__OpenStream open; /* all but the root */
    struct cursor cursor;

    struct link link;
    bool stream_open;
    uint64_t last_request;
    uint64_t request; /* the one whose batches follow the cursor, or 0 */

    stoker_batch *arrived; /* the next batch, kept back while its bad file is reported */
    bool bad_file_reported;
    uint8_t *warned; /* a bit per sample; allocated at the first bad file */
    struct warnings warnings;
    char state[STATE_SIZE];
};

static int check_options(const stoker_dataset *dataset, const stoker_options *options,
                         struct error *err)
{
    if (dataset->fd < 0)
        return error_set(err, ERROR_ARGUMENT, "the dataset is not listed: see stoker_dataset_wait");
    if (options->batch_size == 0)
        return error_set(err, ERROR_ARGUMENT, "batch_size is required");
    if (options->rank >= options->world_size)
        return error_set(err, ERROR_ARGUMENT, "rank must be below world_size (%u), not %u",
                         (unsigned)options->world_size, (unsigned)options->rank);
    if (options->device != DEVICE_CPU)
        return error_set(err, ERROR_UNSUPPORTED, "device=\"cuda\" is not supported by this build");
    return 0;
}

static void describe_stream(Pb__OpenStream *open, const stoker_options *options)
{
    pb__open_stream__init(open);
    open->batch_size = options->batch_size;
    open->dtype = options->dtype;
    open->layout = options->layout;
    open->ragged = options->ragged;
    open->compute = options->compute;
    open->cache = options->cache;
}

stoker_status stoker_loader_new(stoker_dataset *dataset, const char *transform,
                                const stoker_options *options, stoker_loader **result)
{
    struct error err = {ERROR_MEMORY, "out of memory"};
    stoker_loader *loader = calloc(1, sizeof(*loader));
    if (!loader)
        return report(&err);
    loader->dataset = dataset_ref(dataset);
    loader->options = options_or_defaults(options);
    loader->cursor = (struct cursor){.options = &loader->options,
                                     .size = stoker_dataset_size(dataset),
                                     .seed = loader->options.seed};
    describe_stream(&loader->open, &loader->options);
    if (check_options(dataset, &loader->options, &err) < 0 ||
        transform_parse(&loader->open, transform ?: "[]", &err) < 0 ||
        link_init(&loader->link, loader->options.socket, &err) < 0) {
        stoker_loader_free(loader);
        return report(&err);
    }
    *result = loader;
    return STOKER_OK;
}

void stoker_loader_free(stoker_loader *loader)
{
    if (!loader)
        return;
    link_down(&loader->link);
    stoker_batch_unref(loader->arrived);
    cursor_leave(&loader->cursor);
    transform_clear(&loader->open);
    warnings_clear(&loader->warnings);
    stoker_dataset_free(loader->dataset);
    free(loader->warned);
    free(loader);
}

static int ask_for_stream(stoker_loader *loader, struct error *err)
{
    Pb__Root root;
    Pb__OpenStream open = loader->open;
    open.root = &root;
    loader->stream_open = false;
    loader->request = 0;
    if (dataset_describe_root(loader->dataset, &root, err) < 0)
        return -1;
    int listing = fcntl(loader->dataset->fd, F_DUPFD_CLOEXEC, 0);
    if (listing < 0)
        return error_from_errno(err, "cannot send the dataset's listing");
    if (session_send(loader->link.session, CLIENT_MESSAGE(open_stream, OPEN_STREAM, &open), listing,
                     err) < 0)
        return -1;
    loader->link.fresh = false;
    return 0;
}

static int open_stream(stoker_loader *loader, int64_t deadline, struct error *err)
{
    for (;;) {
        AUTO_INCOMING struct incoming incoming = INCOMING_INIT;
        int result = link_up(&loader->link, deadline, err);
        if (result > 0 && loader->link.fresh && ask_for_stream(loader, err) < 0)
            return -1;
        if (result <= 0 || loader->stream_open ||
            (result = link_receive(&loader->link, deadline, &incoming, err)) <= 0)
            return result;
        loader->stream_open = result != LINK_LOST &&
                              incoming.message->body_case == PB__DAEMON_MESSAGE__BODY_STREAM_OPENED;
    }
}

stoker_status stoker_loader_connect(stoker_loader *loader, int timeout_ms)
{
    struct error err;
    return report_progress(open_stream(loader, deadline_after(timeout_ms), &err), &err);
}

/* Outside a pass, this asks for nothing, which stops the daemon's work. */
static int send_request(stoker_loader *loader, struct error *err)
{
    int order;
    Pb__Request request = PB__REQUEST__INIT;
    request.id = ++loader->last_request;
    loader->request = 0;
    if (cursor_request(&loader->cursor, &request, &order, err) < 0 ||
        session_send(loader->link.session, CLIENT_MESSAGE(request, REQUEST, &request), order, err) <
            0)
        return -1;
    loader->request = request.id;
    return 0;
}

/* After a failure here, stoker_loader_next() asks again and reports it. */
static void cursor_moved(stoker_loader *loader)
{
    struct error later;
    stoker_batch_unref(TAKE(loader->arrived));
    loader->bad_file_reported = false;
    loader->request = 0;
    if (loader->link.session && !loader->link.fresh && loader->stream_open &&
        !session_is_inherited(loader->link.session))
        send_request(loader, &later);
}

stoker_status stoker_loader_start(stoker_loader *loader)
{
    struct error err;
    int result = cursor_start(&loader->cursor, &err);
    cursor_moved(loader);
    return result < 0 ? report(&err) : STOKER_OK;
}

stoker_status stoker_loader_start_order(stoker_loader *loader, const int64_t *indices, size_t count,
                                        const uint32_t *batch_sizes, size_t batch_count)
{
    struct error err;
    int result =
        cursor_start_order(&loader->cursor, indices, count, batch_sizes, batch_count, &err);
    cursor_moved(loader);
    return result < 0 ? report(&err) : STOKER_OK;
}

void stoker_loader_stop(stoker_loader *loader)
{
    if (!loader->cursor.pass.active)
        return;
    cursor_leave(&loader->cursor);
    cursor_moved(loader);
}

static void warn_once(stoker_loader *loader, const Pb__BadSample *bad, const char *path)
{
    uint8_t bit = 1 << bad->index % 8;
    if (!loader->warned)
        loader->warned = calloc(divide_up(loader->cursor.size, 8), 1);
    if (loader->warned && loader->warned[bad->index / 8] & bit)
        return;
    if (warnings_add(&loader->warnings, "%s: %.*s; another sample takes its place", path,
                     WIRE_TEXT_ARGS(bad->cause)) &&
        loader->warned)
        loader->warned[bad->index / 8] |= bit;
}

/* A step raises once, for its first bad file. The others become warnings. */
static stoker_status note_bad_files(stoker_loader *loader, Pb__BadSample **bad, size_t count)
{
    stoker_status status = STOKER_OK;
    for (size_t i = 0; i < count && bad[i]->index < loader->cursor.size; i++) {
        struct sample_path path =
            listing_path(&loader->dataset->listing, loader->dataset->root, bad[i]->index);
        if (loader->options.on_error == ON_ERROR_RAISE && !loader->bad_file_reported) {
            loader->bad_file_reported = true;
            status = report_bad_file(path.text, bad[i]->cause);
        } else {
            warn_once(loader, bad[i], path.text);
        }
    }
    return status;
}

static stoker_status on_ready(stoker_loader *loader, const Pb__Ready *ready)
{
    struct error err;
    struct lease lease;
    int result = ready->samples == cursor_batch_size(&loader->cursor)
                     ? session_claim(loader->link.session, ready, &lease, &err)
                     : error_set(&err, ERROR_PROTOCOL, "the daemon sent a batch of the wrong size");
    if (result > 0 && (result = batch_from_ready(ready, &lease, &loader->arrived, &err)) == 0) {
        loader->link.losses = 0;
        return note_bad_files(loader, ready->bad_samples, ready->n_bad_samples);
    }
    loader->request = 0;
    return result < 0 ? report(&err) : STOKER_OK;
}

static stoker_status on_failure(stoker_loader *loader, const Pb__Failure *failure)
{
    struct error err;
    loader->request = 0;
    error_from_failure(&err, failure);
    if (loader->options.on_error == ON_ERROR_RAISE && !loader->bad_file_reported &&
        failure->n_bad_samples > 0)
        return note_bad_files(loader, failure->bad_samples, 1);
    return report(&err);
}

/* Handles one event. STOKER_OK does not mean that a batch has arrived. */
static stoker_status make_progress(stoker_loader *loader, int64_t deadline)
{
    struct error err;
    AUTO_INCOMING struct incoming incoming = INCOMING_INIT;
    int result = open_stream(loader, deadline, &err);
    if (result > 0 && !loader->request && send_request(loader, &err) < 0)
        return report(&err);
    if (result <= 0 || (result = link_receive(&loader->link, deadline, &incoming, &err)) <= 0)
        return report_progress(result, &err);
    if (result == LINK_LOST) {
        if (loader->link.losses == 1)
            warnings_add(
                &loader->warnings,
                "the daemon on %s went away; going on from the same position with the next",
                loader->link.address.sun_path);
        return STOKER_OK;
    }
    const Pb__DaemonMessage *message = incoming.message;
    if (message->body_case == PB__DAEMON_MESSAGE__BODY_READY &&
        message->ready->request == loader->request)
        return on_ready(loader, message->ready);
    if (message->body_case == PB__DAEMON_MESSAGE__BODY_FAILURE &&
        message->failure->request == loader->request)
        return on_failure(loader, message->failure);
    return STOKER_OK;
}

stoker_status stoker_loader_next(stoker_loader *loader, int timeout_ms, stoker_batch **batch)
{
    if (cursor_batch_size(&loader->cursor) == 0) {
        if (loader->cursor.pass.active)
            cursor_finish(&loader->cursor);
        return STOKER_END;
    }
    for (int64_t deadline = deadline_after(timeout_ms); !loader->arrived;) {
        stoker_status status = make_progress(loader, deadline);
        if (status != STOKER_OK)
            return status;
    }
    cursor_advance(&loader->cursor);
    loader->bad_file_reported = false;
    *batch = TAKE(loader->arrived);
    return STOKER_OK;
}

uint64_t stoker_loader_length(const stoker_loader *loader)
{
    return cursor_length(&loader->cursor);
}

void stoker_loader_set_epoch(stoker_loader *loader, uint64_t epoch)
{
    cursor_set_epoch(&loader->cursor, epoch);
}

const char *stoker_loader_take_warning(stoker_loader *loader)
{
    return warnings_take(&loader->warnings);
}

const char *stoker_loader_save(stoker_loader *loader)
{
    state_write(loader->state, &loader->cursor, loader->dataset->fingerprint);
    return loader->state;
}

stoker_status stoker_loader_load(stoker_loader *loader, const char *state)
{
    struct error err;
    if (state_read(state, &loader->cursor, loader->dataset->fingerprint, &err) < 0)
        return report(&err);
    cursor_moved(loader);
    return STOKER_OK;
}
