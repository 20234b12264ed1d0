#include "daemon/pipeline/making.h"

#include "daemon/pipeline/reuse/window.h"
#include "daemon/targets/deliver.h"

/* What a sample is being loaded with. */
struct loading {
    const struct source *source;
    struct worker *worker;
    struct sample *sample;
};

/* A file that is written after it was opened could give another sample's bytes. */
int sample_check_read(const struct sample *sample, struct error *err)
{
    if (sample->file.failure)
        return file_error(&sample->file, err);
    return sample->file.watched ? listing_check_stamp(&sample->where, &sample->file.latest, err)
                                : 0;
}

static const uint8_t *fetch_part(void *context, size_t offset, size_t size, struct error *err)
{
    const struct loading *loading = context;
    struct sample *sample = loading->sample;
    uint8_t *data = arena_alloc(&loading->worker->arena, size, err);
    if (!data)
        return NULL;
    struct read read = {&sample->file, data, sample->where.offset + offset, size};
    IN_STAGE(JOB_WAITING);
    worker_read(loading->worker, &read, 1);
    tally_add(&loading->worker->tally.bytes_read, size);
    return sample_check_read(sample, err) < 0 ? NULL : data;
}

static struct decoder make_decoder(struct loading *loading)
{
    const struct engine *engine = loading->source->engine;
    const struct sample *sample = loading->sample;
    /* A new index cannot be stale, but should one ever be, the retries have an end. */
    bool use_index = engine->use_index && sample->setbacks < 2;
    return (struct decoder){
        .data = sample->bytes,
        .size = sample->where.length,
        .note = sample->note,
        .fetcher = {sample->size < sample->where.length ? fetch_part : NULL, loading},
        .arena = &loading->worker->arena,
        .dsp = &engine->dsp,
        .jpeg = use_index ? &engine->jpeg : NULL,
        .options = loading->source->plan.decoding,
        .checks_late = sample->pieces && !sample->script && sample->setbacks == 0,
    };
}

/* In this pass. A sweep goes in the dataset's order. */
static uint64_t samples_to_come(const struct loading *loading)
{
    const struct sample *sample = loading->sample;
    uint64_t all = loading->source->listing.header.samples;
    return all - MIN(all, sample->pieces ? sample->draws.position : sample->index);
}

static void keep_note(const struct loading *loading, const struct decoder *decoder)
{
    struct sample *sample = loading->sample;
    struct index_store *store = &loading->source->engine->index;
    sample->indexing = decoder->path <= PATH_FIRST_VISIT ? INDEXING_BUILT : INDEXING_DECLINED;
    if (decoder->note_is_new && !decoder->stale &&
        !(sample->recall.settled &&
          index_store_keep(store, sample->recall.identity, decoder->note.data, decoder->note.size,
                           samples_to_come(loading)))) {
        sample->indexing = INDEXING_NOT_KEPT;
        tally_add(&loading->worker->tally.not_kept, 1);
    }
}

/* Only JPEG always has its orientation in front, and some formats need not have their size there.
 */
static bool head_is_enough(const struct decoder *decoder)
{
    bool size_in_front = decoder->format == FORMAT_PNG || decoder->format == FORMAT_WEBP;
    return decoder->format == FORMAT_JPEG || (size_in_front && !decoder->options.exif_orientation);
}

/* False if the sample's first bytes do not tell. */
static bool read_size(struct loading *loading)
{
    struct sample *sample = loading->sample;
    struct decoder decoder = make_decoder(loading);
    bool whole = sample->size == sample->where.length;
    decoder.size = sample->size;
    decoder.fetcher.fetch = NULL;
    decoder.jpeg = NULL;
    decoder.options.accept_truncated |= !whole;
    bool told = decoder_open(&decoder, &sample->error) == 0 && head_is_enough(&decoder);
    *sample->census =
        (struct census){.format = decoder.format, .width = decoder.width, .height = decoder.height};
    sample->narrowed = false;
    decoder_close(&decoder);
    sample->wanted = arena_take_wanted(&loading->worker->arena);
    return told || whole;
}

/* One attempt at a sample's pieces. */
struct attempt {
    struct loading loading;
    struct pieces pieces;
    struct claim claim; /* on its pixels */
    bool stale;
};

static bool uses_caches(const struct loading *loading)
{
    const struct reuse *reuse = loading->source->reuse;
    return reuse && reuse->mode != PB__CACHE__CACHE_NONE && !loading->sample->script;
}

static int transform(struct attempt *attempt, struct canvas *canvas, int done, const bool *narrowed)
{
    const struct source *source = attempt->loading.source;
    struct sample *sample = attempt->loading.sample;
    struct error *err = &sample->error;
    canvas->pieces = &attempt->pieces;
    if (done == 0 && uses_caches(&attempt->loading) &&
        (done = recall_keep_pixels(&sample->recall, source, canvas, narrowed, &attempt->claim,
                                   err)) < 0)
        return -1;
    IN_STAGE(JOB_AUGMENTING);
    if (source->annotations.header.targets)
        return deliver_with_targets(source, attempt->loading.worker, sample, canvas, err);
    return plan_run(&source->plan, canvas, done, &sample->draws, err);
}

static int use_decoder(struct attempt *attempt, struct decoder *decoder)
{
    struct sample *sample = attempt->loading.sample;
    if (sample->census)
        return census_take(sample->census, decoder, &sample->error);
    struct canvas canvas;
    canvas_init(&canvas, decoder, attempt->loading.source->plan.reduce);
    return transform(attempt, &canvas, 0, &decoder->narrowed);
}

static void decode(struct attempt *attempt)
{
    struct loading *loading = &attempt->loading;
    struct decoder decoder = make_decoder(loading);
    struct error *err = &loading->sample->error;
    bool made = decoder_open(&decoder, err) == 0 && !sample_only_indexed(loading->sample) &&
                use_decoder(attempt, &decoder) == 0;
    /* A bad file is named as such, whatever else went wrong and whether or not it was read. */
    if ((made || err->code == ERROR_SAMPLE) && decoder_check(&decoder, err) == 0 && made)
        tally_decode(&loading->worker->tally, decoder.path, decoder.declined);
    tally_add(&loading->worker->tally.stale, decoder.stale && !decoder.note_is_new);
    keep_note(loading, &decoder);
    loading->sample->narrowed = decoder.narrowed;
    decoder_close(&decoder);
    attempt->stale = decoder.stale;
}

/* Returns the kind that it was made from, or SHELF_NONE. */
static enum shelf_kind make_pieces(struct attempt *attempt)
{
    struct loading *loading = &attempt->loading;
    struct sample *sample = loading->sample;
    enum shelf_kind found = sample->recall.kept.data ? sample->recall.kind : SHELF_NONE;
    if (!recall_has_pixels(&sample->recall)) {
        decode(attempt);
        return found;
    }
    struct canvas canvas;
    size_t done = recall_canvas(&sample->recall, loading->source, &loading->worker->arena, &canvas,
                                &sample->narrowed);
    transform(attempt, &canvas, (int)done, &sample->narrowed);
    return found;
}

/* The same, and tells the thrift what it has cost. */
static enum shelf_kind make_and_account(struct attempt *attempt)
{
    struct reuse *reuse = attempt->loading.source->reuse;
    struct recall *recall = &attempt->loading.sample->recall;
    bool has_pixels = recall_has_pixels(recall);
    if (!uses_caches(&attempt->loading) || reuse->mode != PB__CACHE__CACHE_AUTO ||
        !thrift_is_timing(&reuse->thrift, has_pixels))
        return make_pieces(attempt);
    recall->filled = false;
    int64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    enum shelf_kind found = make_pieces(attempt);
    int64_t ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;
    if (has_pixels || recall->filled)
        thrift_note_cached(&reuse->thrift, ns);
    else
        thrift_note_ordinary(&reuse->thrift, ns);
    return found;
}

/* The same, with a copy for the streams that follow if `claim` has not ended. */
static enum shelf_kind make_and_share(struct attempt *attempt, struct claim *claim)
{
    const struct source *source = attempt->loading.source;
    struct sample *sample = attempt->loading.sample;
    struct piece aside[MAX_OUTPUTS];
    if (claim->cache && window_needs_aside(&source->plan)) {
        if (window_prepare(source, claim, aside))
            attempt->pieces.of = aside;
        else
            claim_drop(claim);
    }
    enum shelf_kind found = make_and_account(attempt);
    attempt->pieces.of = sample->pieces;
    if (claim->cache && !sample_failed(sample))
        sample->finished = window_keep(source, claim, &attempt->pieces, sample->narrowed);
    return found;
}

/* False if another worker is making it. */
static bool claim_finished(const struct source *source, struct sample *sample, bool patient,
                           struct claim *claim)
{
    if (!sample->in_window || sample->finished.data)
        return true;
    struct identity key =
        window_key(source, sample->recall.identity, &sample->draws, sample->ingredient);
    IN_STAGE(patient ? JOB_WAITING : JOB_DECODING);
    enum claiming result =
        memory_cache_claim(&source->engine->memory_cache, key, patient, claim, &sample->finished);
    if (!source->reuse->has_follower)
        claim_drop(claim);
    return result != CLAIM_BUSY || patient;
}

static bool claim_pixels(const struct loading *loading, bool patient, struct claim *claim)
{
    struct recall *recall = &loading->sample->recall;
    IN_STAGE(patient ? JOB_WAITING : JOB_DECODING);
    return !uses_caches(loading) || recall_has_pixels(recall) ||
           recall_claim(recall, loading->source, patient, claim);
}

static enum making make(struct loading loading, bool patient)
{
    const struct source *source = loading.source;
    struct sample *sample = loading.sample;
    struct attempt attempt = {loading,
                              .pieces = {&source->plan.outputs, &source->user->memory,
                                         sample->pieces, sample->ingredient, sample->script}};
    AUTO_CLAIM struct claim on_finished = {0};
    if (!claim_finished(source, sample, patient, &on_finished))
        return MAKING_LATER;
    enum shelf_kind found = SHELF_WINDOW;
    if (!sample->finished.data) {
        if (!claim_pixels(&loading, patient, &attempt.claim))
            return MAKING_LATER;
        found = make_and_share(&attempt, &on_finished);
        claim_drop(&attempt.claim);
    }
    if (sample->finished.data)
        window_copy(source, sample->finished, &attempt.pieces, &sample->narrowed, &sample->error);
    if (source->reuse && !sample_failed(sample))
        ++*(found == SHELF_NONE ? &source->reuse->misses : &source->reuse->hits[found]);
    return attempt.stale ? MAKING_AGAIN : MAKING_DONE;
}

enum making sample_make(const struct source *source, struct worker *worker, struct sample *sample,
                        bool patient)
{
    if (sample_check_read(sample, &sample->error) < 0)
        return MAKING_DONE;
    if (sample_only_indexed(sample) && sample->note.size) {
        sample->indexing = note_has_index(sample->note) ? INDEXING_FOUND : INDEXING_DECLINED;
        return MAKING_DONE;
    }
    struct loading loading = {source, worker, sample};
    if (source->sizes_only)
        return read_size(&loading) ? MAKING_DONE : MAKING_AGAIN;
    struct arena_mark mark = worker->arena.top;
    enum making result = make(loading, patient);
    sample->wanted = arena_take_wanted(&worker->arena);
    arena_rewind(&worker->arena, mark);
    return result;
}
