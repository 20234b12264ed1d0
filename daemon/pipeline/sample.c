#include "daemon/pipeline/sample.h"

#include <inttypes.h>

#include "daemon/pipeline/crashes.h"
#include "daemon/pipeline/making.h"
#include "daemon/pipeline/reuse/window.h"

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

static void read_files(struct worker *worker, struct read *reads, size_t count)
{
    IN_STAGE(JOB_WAITING);
    worker_read(worker, reads, count);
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
        samples[i].identified = false;
        samples[i].where = listing_sample(&source->listing, samples[i].index);
        samples[i].file = (struct file){
            .name = samples[i].where.name, .fd = -1, .watched = samples[i].where.stamp != 0};
    }
    struct file *files[MAX_JOB_SIZE] = {0};
    IN_STAGE(JOB_WAITING);
    worker_open(worker, &source->root, files, files_of(samples, count, files));
    for (size_t i = 0; i < count; i++)
        check_extent(&samples[i], &samples[i].error);
}

static void close_files(struct worker *worker, struct sample *samples, size_t count)
{
    struct file *files[MAX_JOB_SIZE] = {0};
    IN_STAGE(JOB_WAITING);
    worker_close(worker, files, files_of(samples, count, files));
}

static struct identity identify(struct sample *sample)
{
    if (!sample->identified)
        sample->recall.identity = sample_identity(sample);
    sample->identified = true;
    return sample->recall.identity;
}

static int64_t unsettled_ns(const struct sample *sample)
{
    return identity_unsettled_ns(&sample->file.status, clock_ns(CLOCK_REALTIME));
}

/* Fails only for want of memory. */
static int find_note(struct engine *engine, struct arena *arena, struct sample *sample)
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

static void forget(struct sample *sample)
{
    kept_release(&sample->finished);
    kept_release(&sample->recall.kept);
}

/* Looks for whatever spares it work. Fails only for want of memory. */
static int look_up(const struct source *source, struct arena *arena, struct sample *sample)
{
    struct reuse *reuse = sample->uncached ? NULL : source->reuse;
    struct recall *recall = &sample->recall;
    forget(sample);
    recall->wanted = SHELF_NONE;
    sample->in_window = reuse && recall->settled && !sample->script && window_is_shared(source);
    if (sample->in_window &&
        memory_cache_find(&source->engine->memory_cache,
                          window_key(source, identify(sample), &sample->draws, sample->ingredient),
                          &sample->finished))
        return 0;
    if (!reuse ||
        !(reuse->has[SHELF_FILES] || reuse->has[SHELF_PIXELS] || reuse->has[SHELF_PREFIX]))
        return 0;
    identify(sample);
    if (recall_find(recall, source, sample->script ? SHELF_FILES : SHELF_PREFIX, arena,
                    &sample->error) < 0)
        return -1;
    if (recall->settled && !(recall->kept.data && recall->kind == SHELF_PREFIX))
        recall->wanted = reuse_choose(reuse, source, sample->script);
    if (recall->wanted == SHELF_PIXELS)
        reuse_rely_on_pixels(reuse);
    return 0;
}

/* Decides how much to read, and finds room for it. Returns 1 if that is anything. */
static int prepare_read(const struct source *source, struct worker *worker, struct sample *sample)
{
    struct recall *recall = &sample->recall;
    sample->note = (struct note){0};
    recall->settled = sample->where.memory || unsettled_ns(sample) == 0;
    if (look_up(source, &worker->arena, sample) < 0)
        return -1;
    if (sample->finished.data || recall_has_pixels(recall))
        return 0;
    if (!source->sizes_only && find_note(source->engine, &worker->arena, sample) < 0)
        return -1;
    sample->size = sample->where.length;
    bool kept = recall->kept.data && recall->kept.size == sample->size;
    if (sample->where.memory || kept) {
        sample->bytes = kept ? recall->kept.data : (uint8_t *)sample->where.memory;
        return 0;
    }
    if (source->sizes_only && !sample->setbacks)
        sample->size = MIN(sample->size, HEADER_BYTES);
    if (recall->wanted != SHELF_FILES &&
        sample->size > (sample->script ? WHOLE_READ_BYTES_FOR_GPU : WHOLE_READ_BYTES))
        sample->size = decoder_head_size(sample->note, sample->size);
    if (sample_only_indexed(sample) && sample->note.size) {
        sample->size = 0; /* there is nothing to do */
    } else if (sample_only_indexed(sample) && !recall->settled) {
        worker_sleep(worker, divide_up(unsettled_ns(sample), 1000)); /* so that it can be kept */
        recall->settled = unsettled_ns(sample) == 0;
    }
    sample->bytes = arena_alloc(&worker->arena, sample->size, &sample->error);
    return sample->bytes ? 1 : -1;
}

static void keep_files(const struct source *source, struct sample *const *samples, size_t count,
                       int64_t waited_ns)
{
    for (size_t i = 0; source->reuse && i < count; i++) {
        const struct sample *sample = samples[i];
        struct error reported_later;
        reuse_count(source->reuse, SHELF_FILES, sample->where.length, MAX(waited_ns, 0) / count);
        if (sample->recall.wanted == SHELF_FILES && sample_check_read(sample, &reported_later) == 0)
            recall_keep_file(&sample->recall, source, sample->bytes, sample->size);
    }
}

/* Reads the first samples, as many as make a wave, and returns how many. */
static size_t read_wave(const struct source *source, struct worker *worker, struct sample *samples,
                        size_t count)
{
    struct read reads[MAX_JOB_SIZE];
    struct sample *readers[MAX_JOB_SIZE];
    size_t taken = 0, read_count = 0;
    for (uint64_t bytes = 0; taken < count; taken++) {
        struct sample *sample = &samples[taken];
        if (sample_failed(sample))
            continue;
        if (bytes > 0 && bytes + sample->where.length > WAVE_BYTES)
            break;
        if (prepare_read(source, worker, sample) > 0) {
            readers[read_count] = sample;
            reads[read_count++] =
                (struct read){&sample->file, sample->bytes, sample->where.offset, sample->size};
            tally_add(&worker->tally.bytes_read, sample->size);
        }
        bytes +=
            MAX(sample->where.length, sample->recall.kept.segment ? 0 : sample->recall.kept.size);
        sample->wanted = arena_take_wanted(&worker->arena);
    }
    int64_t waited_before = worker->waited_ns;
    read_files(worker, reads, read_count);
    keep_files(source, readers, read_count, worker->waited_ns - waited_before);
    return taken;
}

/* Samples whose files are read together. */
struct wave {
    struct sample *samples;
    size_t count;
};

static enum making make_watched(const struct source *source, struct worker *worker,
                                struct wave wave, struct sample *sample, bool patient)
{
    struct ordeal ordeal;
    if (sample_failed(sample) ||
        crashes_begin(&ordeal, source, sample, wave.samples, wave.count) < 0)
        return MAKING_DONE;
    enum making result = sample_make(source, worker, sample, patient);
    crashes_end(&ordeal, result == MAKING_DONE && !sample->wanted && !source->sizes_only);
    return result;
}

/* False if it is better left for later. */
static bool finish_sample(const struct source *source, struct worker *worker, struct wave wave,
                          struct sample *sample, bool patient)
{
    struct arena_mark mark = worker->arena.top;
    enum making result;
    while ((result = make_watched(source, worker, wave, sample, patient)) == MAKING_AGAIN) {
        sample->error.code = ERROR_NONE;
        sample->setbacks++;
        patient = true; /* what is read now goes with the mark */
        arena_rewind(&worker->arena, mark);
        read_wave(source, worker, sample, 1);
    }
    arena_rewind(&worker->arena, mark);
    if (result == MAKING_LATER)
        return false;
    forget(sample);
    if (!sample_failed(sample) && sample->pieces && sample->ingredient && !sample->script) {
        IN_STAGE(JOB_AUGMENTING);
        mixing_arrive(sample->ingredient, &source->engine->dsp);
    }
    return true;
}

/* Workers that want the same samples thus share them out, rather than wait for each other. */
static void finish_wave(const struct source *source, struct worker *worker, struct sample *samples,
                        size_t count)
{
    struct wave wave = {samples, count};
    bool finished[MAX_JOB_SIZE];
    for (size_t i = 0; i < count; i++)
        finished[i] = finish_sample(source, worker, wave, &samples[i], false);
    for (size_t i = 0; i < count; i++) {
        if (finished[i])
            continue;
        if (worker->slow_job) /* the other may be waiting for a core after a read */
            worker_sleep(worker, 0);
        finish_sample(source, worker, wave, &samples[i], true);
    }
}

static bool has_unread(const struct sample *sample)
{
    return !sample_failed(sample) && sample->script && sample->script->unread.size > 0;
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
        read_files(worker, reads, read_count);
    for (struct sample *sample = samples; sample < samples + count; sample++)
        if (has_unread(sample))
            sample_check_read(sample, &sample->error);
}

void samples_load(const struct source *source, struct worker *worker, struct sample *samples,
                  size_t count)
{
    open_files(source, worker, samples, count);
    for (size_t done = 0; done < count;) {
        size_t wave = read_wave(source, worker, samples + done, count - done);
        finish_wave(source, worker, samples + done, wave);
        done += wave;
        arena_rewind(&worker->arena, (struct arena_mark){0});
    }
    read_for_gpu(worker, samples, count);
    close_files(worker, samples, count);
}

void sample_retry(const struct source *source, struct worker *worker, struct sample *sample)
{
    struct error unused;
    for (unsigned retries = 0; sample_failed(sample); samples_load(source, worker, sample, 1)) {
        IN_STAGE(JOB_WAITING);
        if (sample->wanted) {
            if (worker_reserve(worker, sample->wanted, &sample->error) < 0)
                break;
        } else if (sample->error.code != ERROR_SAMPLE && retries < MAX_RETRIES) {
            sample->uncached |= sample->error.code == ERROR_MEMORY;
            worker_sleep(worker, pause_before(retries++));
        } else {
            break;
        }
    }
    worker_reserve(worker, 0, &unused);
}
