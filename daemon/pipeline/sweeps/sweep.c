#include "daemon/pipeline/sweeps/sweep.h"

#define PROGRESS_MS 100

static void run_job(struct work *work, struct worker *worker, uint32_t first, uint32_t count)
{
    struct sweep *sweep = CONTAINER_OF(work, struct sweep, work);
    struct sample samples[MAX_JOB_SIZE];
    struct census censuses[MAX_JOB_SIZE];
    for (uint32_t i = 0; i < count; i++)
        samples[i] = (struct sample){.index = first + i,
                                     .census = sweep->type->census ? &censuses[i] : NULL};
    samples_load(&sweep->source, worker, samples, count);
    for (struct sample *sample = samples; sample < samples + count; sample++) {
        sample_retry(&sweep->source, worker, sample);
        sweep->type->count(sweep, sample);
    }
}

static void finish_work(struct work *work)
{
    struct sweep *sweep = CONTAINER_OF(work, struct sweep, work);
    mailbox_post(&sweep->source.engine->mailbox, &work->letter);
}

void sweep_cancel(struct sweep *sweep)
{
    uv_timer_stop(&sweep->timer);
    pool_cancel(&sweep->source.engine->pool, &sweep->work);
}

static void on_timer(uv_timer_t *timer)
{
    struct sweep *sweep = timer->data;
    sweep->type->report(sweep);
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct sweep *sweep = timer->data;
    if (sweep->type->clear)
        sweep->type->clear(sweep);
    listing_unmap(&sweep->source.listing);
    root_close(&sweep->source.root);
    sweep->source.user->errands--;
    free(sweep);
}

void sweep_close(struct sweep *sweep)
{
    sweep->outbox = NULL;
    if (sweep->stage == SWEEP_WORKING)
        sweep_cancel(sweep);
    else if (sweep->stage == SWEEP_OVER)
        uv_close((uv_handle_t *)&sweep->timer, on_timer_closed);
}

static void on_work_done(struct letter *letter)
{
    struct sweep *sweep = CONTAINER_OF(letter, struct sweep, work.letter);
    sweep->source.engine->sweeps--;
    sweep->stage = SWEEP_OVER;
    uv_timer_stop(&sweep->timer);
    if (sweep->outbox)
        sweep->type->report(sweep);
    else
        sweep_close(sweep);
}

static void open_root(struct task *task)
{
    struct sweep *sweep = CONTAINER_OF(task, struct sweep, task);
    root_open(&sweep->source.root, &sweep->source.listing, &sweep->error);
}

static void on_root_opened(struct task *task)
{
    struct sweep *sweep = CONTAINER_OF(task, struct sweep, task);
    struct engine *engine = sweep->source.engine;
    sweep->stage = SWEEP_OVER;
    if (!sweep->outbox) {
        sweep_close(sweep);
    } else if (sweep->error.code != ERROR_NONE) {
        outbox_fail(sweep->outbox, &sweep->error, 0);
    } else {
        sweep->stage = SWEEP_WORKING;
        engine->sweeps++;
        pool_submit(&engine->pool, &sweep->share, &sweep->work);
        uv_timer_start(&sweep->timer, on_timer, 0, PROGRESS_MS);
    }
}

static int begin(struct sweep *sweep, const Pb__Root *root, int listing_fd, struct error *err)
{
    struct source *source = &sweep->source;
    if (root_from_wire(&source->root, root, err) < 0 ||
        listing_map(&source->listing, listing_fd, err) < 0)
        return -1;
    uint64_t samples = source->listing.header.samples;
    if (samples < 1 || samples > UINT32_MAX)
        return error_set(err, ERROR_DATASET, "1 to %u samples can be %s at once", UINT32_MAX,
                         sweep->type->census ? "checked" : "indexed");
    sweep->share.mount = source->root.device;
    sweep->work =
        (struct work){.count = samples,
                      .job_size = pool_job_size(&source->engine->pool, &sweep->share, samples),
                      .run = run_job,
                      .finish = finish_work,
                      .letter.deliver = on_work_done};
    sweep->task = (struct task){.run = open_root, .finish = on_root_opened, .name = "sweep"};
    return task_start(&sweep->task, &source->engine->mailbox, err);
}

struct sweep *sweep_start(const struct sweep_type *type, struct engine *engine,
                          const struct caller *caller, struct outbox *outbox, const Pb__Root *root,
                          int listing_fd, struct error *err)
{
    struct sweep *sweep = calloc(1, type->size);
    if (!sweep) {
        error_format(err, ERROR_MEMORY, 0, "out of memory");
        return NULL;
    }
    sweep->type = type;
    source_init(&sweep->source, &sweep->share, engine, caller);
    sweep->outbox = outbox;
    uv_timer_init(engine->loop, &sweep->timer);
    sweep->timer.data = sweep;
    if (begin(sweep, root, listing_fd, err) == 0)
        return sweep;
    sweep->stage = SWEEP_OVER;
    sweep_close(sweep);
    return NULL;
}
