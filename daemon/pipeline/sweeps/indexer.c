#include "daemon/pipeline/sweeps/indexer.h"

struct indexer {
    struct sweep sweep;
    struct index_report report; /* the last one while it was at work */

    /* The workers'. */
    _Atomic uint64_t counts[INDEXING_COUNT], bad;
    struct error first_bad; /* belongs to whoever counts that file */
};

static void count(struct sweep *sweep, const struct sample *sample)
{
    struct indexer *indexer = CONTAINER_OF(sweep, struct indexer, sweep);
    const struct source *source = &sweep->source;
    if (sample->error.code == ERROR_NONE) {
        indexer->counts[sample->indexing]++;
    } else if (indexer->bad++ == 0) {
        indexer->first_bad = sample->error;
        error_prepend(&indexer->first_bad, "%s",
                      listing_path(&source->listing, source->root.path, sample->index).text);
    }
}

static void send_progress(struct sweep *sweep)
{
    struct indexer *indexer = CONTAINER_OF(sweep, struct indexer, sweep);
    Pb__IndexProgress progress = PB__INDEX_PROGRESS__INIT;
    struct index_report report = index_store_report(&sweep->source.engine->index);
    progress.built = indexer->counts[INDEXING_BUILT];
    progress.found = indexer->counts[INDEXING_FOUND];
    progress.declined = indexer->counts[INDEXING_DECLINED];
    progress.not_kept = indexer->counts[INDEXING_NOT_KEPT];
    progress.bad = indexer->bad;
    progress.index_bytes = report.bytes;
    progress.finished = sweep->stage == SWEEP_OVER;
    if (!progress.finished)
        indexer->report = report;
    if (!progress.finished && *report.problem && progress.not_kept > 0)
        sweep_cancel(sweep); /* the rest would be in vain too */
    if (progress.finished && progress.bad > 0)
        progress.first_bad = wire_text(indexer->first_bad.message);
    if (progress.finished && progress.not_kept > 0)
        progress.problem = wire_text(*report.problem ? report.problem : indexer->report.problem);
    OUTBOX_SEND(sweep->outbox, index_progress, INDEX_PROGRESS, &progress, -1);
}

struct sweep *indexer_start(struct engine *engine, const struct caller *caller,
                            struct outbox *outbox, const Pb__BuildIndex *request, int listing_fd,
                            struct error *err)
{
    static const struct sweep_type type = {
        .size = sizeof(struct indexer), .count = count, .report = send_progress};
    if (engine->use_index)
        return sweep_start(&type, engine, caller, outbox, request->root, listing_fd, err);
    error_format(err, ERROR_UNSUPPORTED, 0,
                 "this daemon was started with --jpeg libjpeg, so it keeps no index");
    return NULL;
}
