#include "daemon/pipeline/indexer.h"

#include <stdio.h>

#include "daemon/pipeline/sample.h"

#define PROGRESS_MS 100

enum stage {
    STAGE_OPENING, /* the task has it */
    STAGE_WORKING, /* the pool has it */
    STAGE_OVER,
};

struct indexer {
    struct source source; /* with no plan */
    struct task task;
    struct share share;
    struct work work;
    uv_timer_t timer;
    enum stage stage;
    struct outbox *outbox; /* NULL once closed */
    struct index_report report;

    /* The workers'. */
    _Atomic uint64_t counts[INDEXING_COUNT], bad;
    struct error error; /* the task's; then that of whoever counts the first bad file */
};

static void count_bad(struct indexer *indexer, const struct sample *sample)
{
    const struct source *source = &indexer->source;
    if (indexer->bad++ > 0)
        return;
    indexer->error = sample->error;
    error_prepend(&indexer->error, "%s",
                  listing_path(&source->listing, source->root.path, sample->index).text);
}

static void run_job(struct work *work, struct worker *worker, uint32_t first, uint32_t count)
{
    struct indexer *indexer = CONTAINER_OF(work, struct indexer, work);
    struct sample samples[MAX_JOB_SIZE];
    struct error unused;
    for (uint32_t i = 0; i < count; i++) {
        samples[i].index = first + i;
        samples[i].picture = NULL;
    }
    samples_load(&indexer->source, worker, samples, count);
    for (struct sample *sample = samples; sample < samples + count; sample++) {
        if (sample->wanted) {
            while (sample->wanted && worker_reserve(worker, sample->wanted, &sample->error) == 0)
                samples_load(&indexer->source, worker, sample, 1);
            worker_reserve(worker, 0, &unused);
        }
        if (sample->error.code == ERROR_NONE)
            indexer->counts[sample->indexing]++;
        else
            count_bad(indexer, sample);
    }
}

static void finish_work(struct work *work)
{
    struct indexer *indexer = CONTAINER_OF(work, struct indexer, work);
    mailbox_post(&indexer->source.engine->mailbox, &work->letter);
}

static void send_progress(struct indexer *indexer)
{
    Pb__IndexProgress progress = PB__INDEX_PROGRESS__INIT;
    struct index_report report = index_store_report(&indexer->source.engine->index);
    progress.built = indexer->counts[INDEXING_BUILT];
    progress.found = indexer->counts[INDEXING_FOUND];
    progress.declined = indexer->counts[INDEXING_DECLINED];
    progress.not_kept = indexer->counts[INDEXING_NOT_KEPT];
    progress.bad = indexer->bad;
    progress.index_bytes = report.bytes;
    progress.finished = indexer->stage == STAGE_OVER;
    if (progress.finished && progress.bad > 0)
        progress.first_bad = wire_text(indexer->error.message);
    if (progress.finished && progress.not_kept > 0)
        progress.problem = wire_text(*report.problem ? report.problem : indexer->report.problem);
    OUTBOX_SEND(indexer->outbox, index_progress, INDEX_PROGRESS, &progress, -1);
}

static void cancel(struct indexer *indexer)
{
    uv_timer_stop(&indexer->timer);
    pool_cancel(&indexer->source.engine->pool, &indexer->work);
}

static void on_timer(uv_timer_t *timer)
{
    struct indexer *indexer = timer->data;
    indexer->report = index_store_report(&indexer->source.engine->index);
    if (*indexer->report.problem && indexer->counts[INDEXING_NOT_KEPT] > 0)
        cancel(indexer); /* the rest would be in vain too */
    send_progress(indexer);
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct indexer *indexer = timer->data;
    listing_unmap(&indexer->source.listing);
    close_fd(&indexer->source.root_fd);
    free(indexer);
}

void indexer_close(struct indexer *indexer)
{
    indexer->outbox = NULL;
    if (indexer->stage == STAGE_WORKING)
        cancel(indexer);
    else if (indexer->stage == STAGE_OVER)
        uv_close((uv_handle_t *)&indexer->timer, on_timer_closed);
}

static void on_work_done(struct letter *letter)
{
    struct indexer *indexer = CONTAINER_OF(letter, struct indexer, work.letter);
    indexer->source.engine->indexers--;
    indexer->stage = STAGE_OVER;
    uv_timer_stop(&indexer->timer);
    if (indexer->outbox)
        send_progress(indexer);
    else
        indexer_close(indexer);
}

static void open_root(struct task *task)
{
    struct indexer *indexer = CONTAINER_OF(task, struct indexer, task);
    indexer->source.root_fd = root_open(&indexer->source.root, &indexer->error);
}

static void on_root_opened(struct task *task)
{
    struct indexer *indexer = CONTAINER_OF(task, struct indexer, task);
    struct engine *engine = indexer->source.engine;
    indexer->stage = STAGE_OVER;
    if (!indexer->outbox) {
        indexer_close(indexer);
    } else if (indexer->source.root_fd < 0) {
        outbox_fail(indexer->outbox, &indexer->error, 0);
    } else {
        indexer->stage = STAGE_WORKING;
        engine->indexers++;
        indexer->share.mount = indexer->source.root.device;
        pool_submit(&engine->pool, &indexer->share, &indexer->work);
        uv_timer_start(&indexer->timer, on_timer, 0, PROGRESS_MS);
    }
}

static int begin(struct indexer *indexer, const Pb__BuildIndex *request, int listing_fd,
                 struct error *err)
{
    struct source *source = &indexer->source;
    if (!source->engine->use_index)
        return error_set(err, ERROR_UNSUPPORTED,
                         "this daemon was started with --jpeg libjpeg, so it keeps no index");
    if (root_from_wire(&source->root, request->root, err) < 0 ||
        listing_map(&source->listing, listing_fd, err) < 0)
        return -1;
    uint64_t samples = source->listing.header.samples;
    if (samples < 1 || samples > UINT32_MAX)
        return error_set(err, ERROR_DATASET, "1 to %u samples can be indexed at once", UINT32_MAX);
    share_init(&indexer->share);
    indexer->share.mount = source->root.device;
    indexer->work =
        (struct work){.count = samples,
                      .job_size = pool_job_size(&source->engine->pool, &indexer->share, samples),
                      .run = run_job,
                      .finish = finish_work,
                      .letter.deliver = on_work_done};
    indexer->task = (struct task){.run = open_root, .finish = on_root_opened, .name = "index"};
    return task_start(&indexer->task, &source->engine->mailbox, err);
}

struct indexer *indexer_start(struct engine *engine, struct outbox *outbox,
                              const Pb__BuildIndex *request, int listing_fd, struct error *err)
{
    struct indexer *indexer = calloc(1, sizeof(*indexer));
    if (!indexer) {
        error_format(err, ERROR_MEMORY, 0, "out of memory");
        return NULL;
    }
    indexer->source.engine = engine;
    indexer->source.root_fd = -1;
    indexer->outbox = outbox;
    uv_timer_init(engine->loop, &indexer->timer);
    indexer->timer.data = indexer;
    if (begin(indexer, request, listing_fd, err) == 0)
        return indexer;
    indexer->stage = STAGE_OVER;
    indexer_close(indexer);
    return NULL;
}
