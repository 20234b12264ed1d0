#include "daemon/pipeline/sample.h"

#include <inttypes.h>

#include "daemon/targets/deliver.h"

/* Files are read together up to this many bytes, so that large ones do not multiply memory. */
#define WAVE_BYTES (2 * MIB)
/* Of a larger sample that has an index, the head is read first and then what the crop needs. For a
 * smaller one the second read would cost more than it saves. */
#define WHOLE_READ_BYTES MIB
/* For the GPU the second read also saves a copy, and is made for a whole job at once. */
#define WHOLE_READ_BYTES_FOR_GPU (32 * KIB)
/* Holds the header of nearly every image. If it does not, the whole sample is read after all. */
#define HEADER_BYTES ((uint64_t)16 << 10)

_Static_assert(LISTING_SLACK >= ROW_SLACK, "decoders read past samples that lie in memory");

/* What a sample is being loaded with. */
struct loading {
    const struct source *source;
    struct worker *worker;
    struct sample *sample;
};

static bool failed(const struct sample *sample)
{
    return sample->error.code != ERROR_NONE;
}

static bool only_indexed(const struct sample *sample)
{
    return !sample->pieces && !sample->census;
}

static int check_length(uint64_t length, struct error *err)
{
    if (length > MAX_FILE_SIZE)
        return error_set(err, ERROR_SAMPLE, "%.0f MiB is over the limit of %.0f MiB for an image",
                         in_mib(length), in_mib(MAX_FILE_SIZE));
    return 0;
}

static int check_extent(struct sample *sample, struct error *err)
{
    struct sample_source *where = &sample->where;
    if (where->memory)
        return check_length(where->length, err);
    if (sample->file.failure)
        return file_error(&sample->file, err);
    if (listing_check_stamp(where, &sample->file.status, err) < 0)
        return -1;
    uint64_t size = sample->file.status.st_size;
    if (where->length == WHOLE_FILE && where->offset <= size)
        where->length = size - where->offset;
    if (where->offset > size || where->length > size - where->offset)
        return error_set(err, ERROR_SAMPLE,
                         "the file has %" PRIu64 " bytes, and ends before the sample does", size);
    return check_length(where->length, err);
}

/* Leaves out the samples that lie in memory. */
static size_t files_of(struct sample *samples, size_t count, struct file **files)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        if (!samples[i].where.memory)
            files[found++] = &samples[i].file;
    return found;
}

static void open_files(const struct source *source, struct worker *worker, struct sample *samples,
                       size_t count)
{
    for (size_t i = 0; i < count; i++) {
        samples[i].error.code = ERROR_NONE;
        samples[i].wanted = 0;
        samples[i].setbacks = 0;
        samples[i].where = listing_sample(&source->listing, samples[i].index);
        samples[i].file = (struct file){
            .name = samples[i].where.name, .fd = -1, .watched = samples[i].where.stamp != 0};
    }
    struct file *files[MAX_JOB_SIZE] = {0};
    worker_open(worker, source->root_fd, files, files_of(samples, count, files));
    for (size_t i = 0; i < count; i++)
        check_extent(&samples[i], &samples[i].error);
}

static void close_files(struct worker *worker, struct sample *samples, size_t count)
{
    struct file *files[MAX_JOB_SIZE] = {0};
    worker_close(worker, files, files_of(samples, count, files));
}

/* A file that is written after it was opened could give another sample's bytes. */
static int check_read(const struct sample *sample, struct error *err)
{
    if (sample->file.failure)
        return file_error(&sample->file, err);
    return sample->file.watched ? listing_check_stamp(&sample->where, &sample->file.latest, err)
                                : 0;
}

static struct identity identify(const struct sample *sample)
{
    if (sample->where.memory)
        return identity_of_bytes(sample->where.memory, sample->where.length);
    return identity_of(&sample->file.status, sample->where.offset, sample->where.length);
}

static int64_t unsettled_ns(const struct sample *sample)
{
    return identity_unsettled_ns(&sample->file.status, clock_ns(CLOCK_REALTIME));
}

/* Fails only for want of memory. */
static int recall(struct engine *engine, struct arena *arena, struct sample *sample)
{
    struct index_find find;
    /* Only JPEGs have notes, so other images in memory need not be hashed. */
    if (sample->where.memory && sample->where.memory[0] != 0xff)
        return 0;
    struct identity identity = identify(sample);
    if (!engine->use_index || sample->setbacks > 0 ||
        !index_store_find(&engine->index, identity, &find) ||
        find.size > note_limit(sample->where.length))
        return 0;
    uint8_t *data = arena_alloc(arena, find.size, &sample->error);
    if (!data)
        return -1;
    if (index_store_read(&engine->index, identity, &find, data))
        sample->note = (struct note){data, find.size};
    return 0;
}

/* Decides how much to read, and finds room for it. */
static int prepare_read(const struct source *source, struct worker *worker, struct sample *sample)
{
    sample->note = (struct note){0};
    if (!source->sizes_only && recall(source->engine, &worker->arena, sample) < 0)
        return -1;
    sample->size = sample->where.length;
    if (sample->where.memory) {
        sample->bytes = (uint8_t *)sample->where.memory;
        sample->settled = true;
        return 0;
    }
    if (source->sizes_only && !sample->setbacks)
        sample->size = MIN(sample->size, HEADER_BYTES);
    if (sample->size > (sample->script ? WHOLE_READ_BYTES_FOR_GPU : WHOLE_READ_BYTES))
        sample->size = decoder_head_size(sample->note, sample->size);
    if (only_indexed(sample) && sample->note.size)
        sample->size = 0; /* there is nothing to do */
    else if (only_indexed(sample) && unsettled_ns(sample) > 0)
        worker_sleep(worker, divide_up(unsettled_ns(sample), 1000)); /* so that it can be kept */
    sample->settled = unsettled_ns(sample) == 0;
    sample->bytes = arena_alloc(&worker->arena, sample->size, &sample->error);
    return sample->bytes ? 0 : -1;
}

/* Reads the first samples, as many as make a wave, and returns how many. */
static size_t read_wave(const struct source *source, struct worker *worker, struct sample *samples,
                        size_t count)
{
    struct read reads[MAX_JOB_SIZE];
    size_t taken = 0, read_count = 0;
    for (uint64_t bytes = 0; taken < count; taken++) {
        struct sample *sample = &samples[taken];
        if (failed(sample))
            continue;
        if (bytes > 0 && bytes + sample->where.length > WAVE_BYTES)
            break;
        bytes += sample->where.length;
        if (prepare_read(source, worker, sample) == 0 && !sample->where.memory) {
            reads[read_count++] =
                (struct read){&sample->file, sample->bytes, sample->where.offset, sample->size};
            tally_add(&worker->tally.bytes_read, sample->size);
        }
        sample->wanted = arena_take_wanted(&worker->arena);
    }
    worker_read(worker, reads, read_count);
    return taken;
}

static const uint8_t *fetch_part(void *context, size_t offset, size_t size, struct error *err)
{
    const struct loading *loading = context;
    struct sample *sample = loading->sample;
    uint8_t *data = arena_alloc(&loading->worker->arena, size, err);
    if (!data)
        return NULL;
    struct read read = {&sample->file, data, sample->where.offset + offset, size};
    worker_read(loading->worker, &read, 1);
    tally_add(&loading->worker->tally.bytes_read, size);
    return check_read(sample, err) < 0 ? NULL : data;
}

static int transform(const struct source *source, struct worker *worker, struct decoder *decoder,
                     struct sample *sample, struct error *err)
{
    if (sample->census)
        return census_take(sample->census, decoder, err);
    struct pieces pieces = {&source->plan.outputs, &source->engine->budget, sample->pieces,
                            sample->ingredient, sample->script};
    if (source->annotations.header.targets)
        return deliver_with_targets(source, worker, sample, decoder, &pieces, err);
    return plan_run(&source->plan, decoder, &sample->draws, &pieces, NULL, err);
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
    };
}

/* Opens the decoder, and keeps the note that this may make. */
static int open_decoder(const struct loading *loading, struct decoder *decoder)
{
    struct sample *sample = loading->sample;
    struct index_store *store = &loading->source->engine->index;
    int result = decoder_open(decoder, &sample->error);
    sample->indexing = decoder->path <= PATH_FIRST_VISIT ? INDEXING_BUILT : INDEXING_DECLINED;
    if (decoder->note_is_new &&
        !(sample->settled &&
          index_store_keep(store, identify(sample), decoder->note.data, decoder->note.size))) {
        sample->indexing = INDEXING_NOT_KEPT;
        tally_add(&loading->worker->tally.not_kept, 1);
    }
    return result;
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

/* False if the sample has to be read again: its note proved stale, or too little of it was read. */
static bool decode(const struct source *source, struct worker *worker, struct sample *sample)
{
    if (failed(sample) || (sample->file.failure && file_error(&sample->file, &sample->error)))
        return true;
    if (only_indexed(sample) && sample->note.size) {
        sample->indexing = note_has_index(sample->note) ? INDEXING_FOUND : INDEXING_DECLINED;
        return true;
    }
    if (check_read(sample, &sample->error) < 0)
        return true;
    struct arena_mark mark = worker->arena.top;
    struct loading loading = {source, worker, sample};
    if (source->sizes_only)
        return read_size(&loading);
    struct decoder decoder = make_decoder(&loading);
    if (open_decoder(&loading, &decoder) == 0 && !only_indexed(sample) &&
        transform(source, worker, &decoder, sample, &sample->error) == 0)
        tally_decode(&worker->tally, decoder.path, decoder.declined);
    sample->narrowed = decoder.narrowed;
    decoder_close(&decoder);
    sample->wanted = arena_take_wanted(&worker->arena);
    arena_rewind(&worker->arena, mark);
    return !decoder.stale;
}

static void finish_sample(const struct source *source, struct worker *worker, struct sample *sample)
{
    struct arena_mark mark = worker->arena.top;
    while (!decode(source, worker, sample)) {
        tally_add(&worker->tally.stale, !source->sizes_only);
        sample->error.code = ERROR_NONE;
        sample->setbacks++;
        arena_rewind(&worker->arena, mark);
        read_wave(source, worker, sample, 1);
    }
    arena_rewind(&worker->arena, mark);
    if (!failed(sample) && sample->pieces && sample->ingredient && !sample->script)
        mixing_arrive(sample->ingredient, &source->engine->dsp);
}

static bool has_unread(const struct sample *sample)
{
    return !failed(sample) && sample->script && sample->script->unread.size > 0;
}

/* The kernels' input goes straight from the files into the staging. */
static void read_for_gpu(struct worker *worker, struct sample *samples, size_t count)
{
    struct read reads[MAX_JOB_SIZE];
    size_t read_count = 0;
    for (struct sample *sample = samples; sample < samples + count; sample++) {
        if (!has_unread(sample))
            continue;
        struct unread unread = sample->script->unread;
        reads[read_count++] =
            (struct read){&sample->file, program_at(sample->script->program, unread.place),
                          sample->where.offset + unread.offset, unread.size};
        tally_add(&worker->tally.bytes_read, unread.size);
    }
    if (read_count > 0)
        worker_read(worker, reads, read_count);
    for (struct sample *sample = samples; sample < samples + count; sample++)
        if (has_unread(sample))
            check_read(sample, &sample->error);
}

void samples_load(const struct source *source, struct worker *worker, struct sample *samples,
                  size_t count)
{
    open_files(source, worker, samples, count);
    for (size_t done = 0; done < count;) {
        size_t end = done + read_wave(source, worker, samples + done, count - done);
        while (done < end)
            finish_sample(source, worker, &samples[done++]);
        arena_rewind(&worker->arena, (struct arena_mark){0});
    }
    read_for_gpu(worker, samples, count);
    close_files(worker, samples, count);
}

void sample_retry(const struct source *source, struct worker *worker, struct sample *sample)
{
    struct error unused;
    for (unsigned retries = 0; failed(sample); samples_load(source, worker, sample, 1)) {
        if (sample->wanted) {
            if (worker_reserve(worker, sample->wanted, &sample->error) < 0)
                break;
        } else if (sample->error.code != ERROR_SAMPLE && retries < MAX_RETRIES) {
            worker_sleep(worker, pause_before(retries++));
        } else {
            break;
        }
    }
    worker_reserve(worker, 0, &unused);
}
