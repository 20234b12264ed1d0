#include "daemon/pipeline/sample.h"

#include <inttypes.h>

/* Files are read together up to this many bytes, so that large ones do not multiply memory. */
#define WAVE_BYTES (2 * MIB)

static bool failed(const struct sample *sample)
{
    return sample->error.code != ERROR_NONE;
}

static int check_extent(struct sample *sample, struct error *err)
{
    if (sample->file.failure)
        return file_error(&sample->file, err);
    struct sample_source *where = &sample->where;
    uint64_t size = sample->file.status.st_size;
    if (where->length == WHOLE_FILE && where->offset <= size)
        where->length = size - where->offset;
    if (where->offset > size || where->length > size - where->offset)
        return error_set(err, ERROR_SAMPLE,
                         "the file has %" PRIu64 " bytes, and ends before the sample does", size);
    if (where->length > MAX_FILE_SIZE)
        return error_set(err, ERROR_SAMPLE, "%.0f MiB is over the limit of %.0f MiB for an image",
                         in_mib(where->length), in_mib(MAX_FILE_SIZE));
    return 0;
}

static void open_files(const struct source *source, struct worker *worker, struct sample *samples,
                       size_t count)
{
    struct file *files[MAX_JOB_SIZE] = {0};
    for (size_t i = 0; i < count; i++) {
        samples[i].error.code = ERROR_NONE;
        samples[i].wanted = 0;
        samples[i].where = listing_sample(&source->listing, samples[i].index);
        samples[i].file.name = samples[i].where.name;
        files[i] = &samples[i].file;
    }
    reader_open(&worker->reader, source->root_fd, files, count);
    for (size_t i = 0; i < count; i++)
        check_extent(&samples[i], &samples[i].error);
}

/* Reads the first samples, as many as make a wave, and returns how many. */
static size_t read_wave(struct worker *worker, struct sample *samples, size_t count)
{
    struct read reads[MAX_JOB_SIZE];
    size_t taken = 0, read_count = 0;
    for (uint64_t bytes = 0; taken < count; taken++) {
        struct sample *sample = &samples[taken];
        if (failed(sample))
            continue;
        uint64_t length = sample->where.length;
        if (bytes > 0 && bytes + length > WAVE_BYTES)
            break;
        bytes += length;
        sample->bytes = arena_alloc(&worker->arena, length, &sample->error);
        sample->wanted = arena_take_wanted(&worker->arena);
        if (sample->bytes)
            reads[read_count++] =
                (struct read){&sample->file, sample->bytes, sample->where.offset, length};
    }
    reader_read(&worker->reader, reads, read_count);
    return taken;
}

static int picture_alloc(const struct source *source, struct picture *picture, struct error *err)
{
    struct budget *budget = &source->engine->budget;
    uint64_t bytes = plan_sample_bytes(&source->plan, picture->size);
    if (!budget_try(budget, BUDGET_RINGS, bytes))
        return error_set(err, ERROR_MEMORY,
                         "at %d x %d pixels its batch does not fit in the daemon's budget of %.1f "
                         "MiB; resize the images, or start stokerd with a larger --memory",
                         picture->size.width, picture->size.height, in_mib(budget->limit));
    if ((picture->data = malloc(bytes)))
        return 0;
    budget_return(budget, BUDGET_RINGS, bytes);
    return error_no_memory(err);
}

void picture_free(const struct source *source, struct picture *picture)
{
    if (!picture->data)
        return;
    free(TAKE(picture->data));
    budget_return(&source->engine->budget, BUDGET_RINGS,
                  plan_sample_bytes(&source->plan, picture->size));
}

static int transform(const struct source *source, struct decoder *decoder, struct sample *sample,
                     struct error *err)
{
    const struct plan *plan = &source->plan;
    struct canvas canvas;
    canvas_init(&canvas, decoder);
    if (plan_apply(plan, &canvas, sample->draws, err) < 0)
        return -1;
    if (!plan->size.width) {
        picture_free(source, sample->picture);
        sample->picture->size = canvas_size(&canvas);
        if (picture_alloc(source, sample->picture, err) < 0)
            return -1;
    }
    return canvas_store(&canvas, &plan->store, sample->picture->data, err);
}

static void decode(const struct source *source, struct arena *arena, struct sample *sample)
{
    if (sample->file.failure) {
        file_error(&sample->file, &sample->error);
        return;
    }
    struct arena_mark mark = arena->top;
    struct decoder decoder = {.data = sample->bytes,
                              .size = sample->where.length,
                              .arena = arena,
                              .dsp = &source->engine->dsp};
    if (decoder_open(&decoder, &sample->error) == 0)
        transform(source, &decoder, sample, &sample->error);
    decoder_close(&decoder);
    sample->wanted = arena_take_wanted(arena);
    arena_rewind(arena, mark);
}

void samples_load(const struct source *source, struct worker *worker, struct sample *samples,
                  size_t count)
{
    open_files(source, worker, samples, count);
    for (size_t done = 0; done < count;) {
        for (size_t end = done + read_wave(worker, samples + done, count - done); done < end;
             done++) {
            if (!failed(&samples[done]))
                decode(source, &worker->arena, &samples[done]);
            close_fd(&samples[done].file.fd);
        }
        arena_rewind(&worker->arena, (struct arena_mark){0});
    }
}
