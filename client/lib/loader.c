/* A loader: passes over a dataset, and what becomes of its bad files. */
#include <inttypes.h>
#include <xxhash.h>

#include "client/lib/feed.h"
#include "client/lib/report.h"
#include "client/lib/state.h"
#include "client/lib/stats.h"

struct stoker_loader {
    stoker_dataset *dataset;
    struct stoker_options options;
    struct cursor cursor;
    struct feed feed;
    struct stats_query stats;

    stoker_batch *arrived; /* the next batch, kept back while its bad file is reported */
    bool bad_file_reported;
    uint8_t *warned;       /* a bit per sample; allocated at the first bad file */
    uint64_t kinds_warned; /* a bit per kind of the daemon's warnings */
    struct warnings warnings;
    char state[STATE_SIZE];
};

static int check_options(const stoker_dataset *dataset, const stoker_options *options,
                         struct error *err)
{
    if (dataset_require_listed(dataset, err) < 0)
        return -1;
    if (options->batch_size == 0)
        return error_set(err, ERROR_ARGUMENT, "batch_size is required");
    if (options->rank >= options->world_size)
        return error_set(err, ERROR_ARGUMENT, "rank must be below world_size (%u), not %u",
                         (unsigned)options->world_size, (unsigned)options->rank);
    return 0;
}

static uint32_t checksum_of_labels(const stoker_dataset *dataset)
{
    size_t bytes = stoker_dataset_size(dataset) * sizeof(int64_t);
    return (uint32_t)XXH3_64bits(stoker_dataset_labels(dataset), bytes);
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
                                     .labels = checksum_of_labels(dataset),
                                     .seed = loader->options.seed};
    loader->feed =
        (struct feed){.dataset = dataset, .cursor = &loader->cursor, .warnings = &loader->warnings};
    if (check_options(dataset, &loader->options, &err) < 0 ||
        feed_init(&loader->feed, transform ?: "[]", &err) < 0) {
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
    stoker_batch_unref(loader->arrived);
    stats_clear(&loader->stats);
    feed_clear(&loader->feed);
    cursor_leave(&loader->cursor);
    warnings_clear(&loader->warnings);
    stoker_dataset_free(loader->dataset);
    free(loader->warned);
    free(loader);
}

static void adopt_warning_of_wait(stoker_loader *loader)
{
    const char *warning = stoker_take_warning();
    if (warning)
        warnings_add(&loader->warnings, "%s", warning);
}

stoker_status stoker_loader_connect(stoker_loader *loader, int timeout_ms)
{
    struct error err;
    int result = feed_open(&loader->feed, deadline_after(timeout_ms), &err);
    adopt_warning_of_wait(loader);
    return report_progress(result, &err);
}

stoker_status stoker_loader_set_transform(stoker_loader *loader, const char *transform)
{
    struct error err;
    if (feed_set_transform(&loader->feed, transform ?: "[]", &err) < 0)
        return report(&err);
    stoker_batch_unref(TAKE(loader->arrived));
    return STOKER_OK;
}

static int check_new_batch_size(const stoker_loader *loader, uint64_t batch_size, struct error *err)
{
    if (batch_size < 1 || batch_size > MAX_BATCH_SIZE)
        return error_set(err, ERROR_ARGUMENT, "batch_size must be 1 to %d, not %" PRIu64,
                         MAX_BATCH_SIZE, batch_size);
    if (loader->cursor.pass.batch_sizes)
        return error_set(err, ERROR_ARGUMENT,
                         "the batches of this pass were fixed when it began, as those of buckets "
                         "are; change the batch size between epochs");
    return 0;
}

stoker_status stoker_loader_set_batch_size(stoker_loader *loader, uint64_t batch_size)
{
    struct error err;
    if (batch_size == loader->options.batch_size)
        return STOKER_OK;
    if (check_new_batch_size(loader, batch_size, &err) < 0)
        return report(&err);
    loader->options.batch_size = batch_size;
    feed_follow_batch_size(&loader->feed);
    stoker_batch_unref(TAKE(loader->arrived));
    return STOKER_OK;
}

static void cursor_moved(stoker_loader *loader)
{
    stoker_batch_unref(TAKE(loader->arrived));
    loader->bad_file_reported = false;
    feed_restart(&loader->feed);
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

static void note_warnings(stoker_loader *loader, const Pb__Ready *ready)
{
    for (size_t i = 0; i < ready->n_warnings; i++) {
        const Pb__Warning *warning = ready->warnings[i];
        uint64_t bit = (uint64_t)1 << (unsigned)warning->kind % 64;
        if (!(loader->kinds_warned & bit) &&
            warnings_add(&loader->warnings, "%.*s", WIRE_TEXT_ARGS(warning->text)))
            loader->kinds_warned |= bit;
    }
}

static stoker_status receive_batch(stoker_loader *loader, int timeout_ms)
{
    struct error err;
    AUTO_INCOMING struct incoming answer = INCOMING_INIT;
    int result =
        feed_receive(&loader->feed, deadline_after(timeout_ms), &answer, &loader->arrived, &err);
    adopt_warning_of_wait(loader);
    if (result <= 0)
        return report_progress(result, &err);
    if (loader->arrived) {
        const Pb__Ready *ready = answer.message->ready;
        note_warnings(loader, ready);
        return note_bad_files(loader, ready->bad_samples, ready->n_bad_samples);
    }
    const Pb__Failure *failure = answer.message->failure;
    bool raises = loader->options.on_error == ON_ERROR_RAISE && !loader->bad_file_reported;
    error_from_failure(&err, failure);
    return note_bad_files(loader, failure->bad_samples, raises && failure->n_bad_samples)
               ?: report(&err);
}

stoker_status stoker_loader_next(stoker_loader *loader, int timeout_ms, stoker_batch **batch)
{
    if (cursor_batch_size(&loader->cursor) == 0) {
        if (loader->cursor.pass.active)
            cursor_finish(&loader->cursor);
        return STOKER_END;
    }
    stoker_status status = loader->arrived ? STOKER_OK : receive_batch(loader, timeout_ms);
    if (status != STOKER_OK)
        return status;
    uint64_t taken = cursor_batch_size(&loader->cursor);
    cursor_advance(&loader->cursor);
    feed_report_progress(&loader->feed, taken);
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

stoker_status stoker_loader_stats(stoker_loader *loader, int timeout_ms, char **json)
{
    struct error err;
    int result = stats_fetch(&loader->stats, &loader->feed, deadline_after(timeout_ms), json, &err);
    adopt_warning_of_wait(loader);
    return report_progress(result, &err);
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
