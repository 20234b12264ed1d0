#include "daemon/pipeline/sweeps/checker.h"

#include <math.h>

#include "daemon/codec/formats.h"
#include "proto/memfd.h"

#define MAX_CAUSE 400
#define BAD_PER_MESSAGE 1024

struct bad_file {
    struct bad_file *next;
    uint64_t index;
    char cause[];
};

/* Whole numbers only, so that the order of the samples does not matter. */
struct checker {
    struct sweep sweep;
    _Atomic uint64_t done, bad;
    struct bad_file *_Atomic unsent;
    uint16_t (*sizes)[2]; /* each sample's height and width, if only they are wanted */

    /* Under the lock, until the sweep is over. */
    pthread_mutex_t lock;
    uint64_t formats[FORMAT_COUNT], narrowed, pixels;
    unsigned __int128 sums[3], squares[3];
    uint32_t widths[MAX_SIDE + 1], heights[MAX_SIDE + 1];
};

static void add_bad(struct checker *checker, const struct sample *sample)
{
    size_t length = strnlen(sample->error.message, MAX_CAUSE);
    struct bad_file *file;
    if (checker->bad++ >= MAX_CHECK_FILES || !(file = calloc(1, sizeof(*file) + length + 1)))
        return;
    file->index = sample->index;
    memcpy(file->cause, sample->error.message, length);
    while (!atomic_compare_exchange_weak(&checker->unsent, &file->next, file))
        continue;
}

static void add_good(struct checker *checker, const struct sample *sample)
{
    const struct census *census = sample->census;
    if (checker->sizes) {
        checker->sizes[sample->index][0] = census->height;
        checker->sizes[sample->index][1] = census->width;
        return;
    }
    pthread_mutex_lock(&checker->lock);
    checker->formats[census->format]++;
    checker->narrowed += sample->narrowed;
    checker->pixels += (uint64_t)census->width * census->height;
    checker->widths[census->width]++;
    checker->heights[census->height]++;
    for (int c = 0; c < 3; c++) {
        checker->sums[c] += census->sums[c];
        checker->squares[c] += census->squares[c];
    }
    pthread_mutex_unlock(&checker->lock);
}

static void count(struct sweep *sweep, const struct sample *sample)
{
    struct checker *checker = CONTAINER_OF(sweep, struct checker, sweep);
    if (sample->error.code == ERROR_NONE)
        add_good(checker, sample);
    else
        add_bad(checker, sample);
    checker->done++;
}

/* Frees the files before `end`. */
static void free_bad_files(struct bad_file *file, const struct bad_file *end)
{
    while (file != end) {
        struct bad_file *next = file->next;
        free(file);
        file = next;
    }
}

/* Sends the first of `files`, and returns the others. */
static struct bad_file *send_some(struct checker *checker, struct bad_file *files)
{
    Pb__BadSample items[BAD_PER_MESSAGE], *pointers[BAD_PER_MESSAGE];
    Pb__CheckProgress progress = PB__CHECK_PROGRESS__INIT;
    struct bad_file *rest = files;
    for (; rest && progress.n_bad_samples < BAD_PER_MESSAGE; rest = rest->next) {
        Pb__BadSample *item = &items[progress.n_bad_samples];
        *item = bad_sample_from(rest->index, rest->cause);
        pointers[progress.n_bad_samples++] = item;
    }
    progress.bad_samples = pointers;
    progress.done = checker->done;
    OUTBOX_SEND(checker->sweep.outbox, check_progress, CHECK_PROGRESS, &progress, -1);
    free_bad_files(files, rest);
    return rest;
}

/* The least, the lower median and the greatest of `total` sides. */
static void find_spread(const uint32_t *counts, uint64_t total, uint32_t spread[3])
{
    const uint64_t ranks[] = {0, (total - 1) / 2, total - 1};
    uint64_t below = 0;
    for (uint32_t side = 0, found = 0; found < 3; side++)
        for (below += counts[side]; found < 3 && ranks[found] < below;)
            spread[found++] = side;
}

static void find_moments(const struct checker *checker, double mean[3], double std[3])
{
    for (int c = 0; c < 3; c++) {
        unsigned __int128 sum = checker->sums[c];
        double most = 255 * (double)checker->pixels;
        mean[c] = (double)sum / most;
        std[c] = sqrt((double)(checker->pixels * checker->squares[c] - sum * sum)) / most;
    }
}

/* Takes over `fd`, which may be -1. */
static void send_summary(struct checker *checker, int fd)
{
    Pb__CheckSummary summary = PB__CHECK_SUMMARY__INIT;
    char *names[FORMAT_COUNT];
    uint32_t widths[3], heights[3];
    double mean[3], std[3];
    for (int format = 0; format < FORMAT_COUNT; format++)
        names[format] = (char *)format_name(format);
    summary.bad = checker->bad;
    summary.narrowed = checker->narrowed;
    summary.pixels = checker->pixels;
    summary.n_format_names = summary.n_format_counts = FORMAT_COUNT;
    summary.format_names = names;
    summary.format_counts = checker->formats;
    if (checker->pixels > 0) {
        find_spread(checker->widths, checker->done - checker->bad, summary.widths = widths);
        find_spread(checker->heights, checker->done - checker->bad, summary.heights = heights);
        find_moments(checker, summary.mean = mean, summary.std = std);
        summary.n_widths = summary.n_heights = 3;
        summary.n_mean = summary.n_std =
            checker->sweep.source.plan.decoding.color == COLOR_GRAY ? 1 : 3;
    }
    Pb__CheckProgress progress = PB__CHECK_PROGRESS__INIT;
    progress.done = checker->done;
    progress.summary = &summary;
    OUTBOX_SEND(checker->sweep.outbox, check_progress, CHECK_PROGRESS, &progress, fd);
}

static void send_sizes(struct checker *checker)
{
    struct error err;
    struct iovec sizes = {checker->sizes,
                          checker->sweep.source.listing.header.samples * sizeof(*checker->sizes)};
    int fd = memfd_new_constant("stoker-sizes", &sizes, 1, &err);
    if (fd < 0)
        outbox_fail(checker->sweep.outbox, &err, 0);
    else
        send_summary(checker, fd);
}

static void send_progress(struct sweep *sweep)
{
    struct checker *checker = CONTAINER_OF(sweep, struct checker, sweep);
    struct bad_file *files = atomic_exchange(&checker->unsent, NULL);
    while ((files = send_some(checker, files)))
        continue;
    if (sweep->stage == SWEEP_OVER && checker->sizes)
        send_sizes(checker);
    else if (sweep->stage == SWEEP_OVER)
        send_summary(checker, -1);
}

static void clear(struct sweep *sweep)
{
    struct checker *checker = CONTAINER_OF(sweep, struct checker, sweep);
    free_bad_files(checker->unsent, NULL);
    free(checker->sizes);
}

struct sweep *checker_start(struct engine *engine, const struct caller *caller,
                            struct outbox *outbox, const Pb__CheckDataset *request, int listing_fd,
                            struct error *err)
{
    static const struct sweep_type type = {sizeof(struct checker), true, count, send_progress,
                                           clear};
    struct sweep *sweep =
        sweep_start(&type, engine, caller, outbox, request->root, listing_fd, err);
    if (!sweep)
        return NULL;
    struct checker *checker = CONTAINER_OF(sweep, struct checker, sweep);
    pthread_mutex_init(&checker->lock, NULL);
    sweep->source.sizes_only = request->sizes_only;
    if (request->sizes_only &&
        !(checker->sizes = calloc(sweep->source.listing.header.samples, sizeof(*checker->sizes)))) {
        error_format(err, ERROR_MEMORY, 0, "out of memory");
        sweep_close(sweep);
        return NULL;
    }
    sweep->source.plan.decoding = (struct decode_options){
        .color = (enum color)request->color,
        .exif_orientation = request->exif_orientation,
        .accept_truncated = request->truncated == PB__TRUNCATED__TRUNCATED_ACCEPT,
    };
    return sweep;
}
