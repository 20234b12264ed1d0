/* stokerctl bench: takes batches from a folder as fast as they come, as a trainer would. */
#include <inttypes.h>
#include <stdio.h>

#include "client/ctl/figure.h"
#include "client/ctl/members.h"
#include "client/ctl/operand.h"

#define MOST_IN_BATCH 64
#define BATCH_PIXELS ((uint64_t)MOST_IN_BATCH * 256 * 256)
#define LOOK_MS 1000
#define MOST_FILES 1000000 /* in the first epoch */
#define MOST_WARNINGS 5
#define RECIPE                                                                               \
    "[{\"random_resized_crop\": {\"size\": %" PRIu64 "}}, {\"random_horizontal_flip\": {}}," \
    " {\"normalize\": {\"mean\": [0.485, 0.456, 0.406], \"std\": [0.229, 0.224, 0.225]}}]"

struct trial {
    const char *name, *title, *cache;
    bool first;  /* it ends with its epoch, and notes which files it met */
    bool warmed; /* by an epoch that is not timed */
};

static const struct trial first_epoch = {"first_epoch", "first epoch", "none", .first = true};
static const struct trial later_epochs = {"later_epochs", "later epochs", .cache = "none"};
static const struct trial cached = {"cached", "with caches", "memory", .warmed = true};

struct bench {
    const struct command *command;
    json_object *report;
    int64_t *met; /* the first epoch's good samples */
    size_t met_count, met_room;
    uint64_t bad, others;
    unsigned warnings;
};

struct run {
    const struct trial *trial;
    stoker_loader *loader;
    uint64_t images;
    double seconds;
    json_object *before, *after; /* the daemon's status */
    json_object *own;            /* the loader's part of it, at the end */
};

static uint64_t batch_size(const struct command *command)
{
    return MIN(divide_up(BATCH_PIXELS, command->size * command->size), MOST_IN_BATCH);
}

static void run_clear(struct run *run)
{
    stoker_loader_free(run->loader);
    json_object_put(run->before);
    json_object_put(run->after);
    json_object_put(run->own);
}

static int open_loader(const struct bench *bench, stoker_dataset *dataset, struct run *run,
                       struct error *err)
{
    char transform[sizeof(RECIPE) + 32];
    snprintf(transform, sizeof(transform), RECIPE, bench->command->size);
    stoker_options options;
    if (command_options(bench->command, &options, err) < 0)
        return -1;
    options.batch_size = batch_size(bench->command);
    options.shuffle = true;
    options.on_error = ON_ERROR_REPLACE;
    /* With one seed, a second run would meet just the files that the first left in memory. */
    options.seed = clock_ns(CLOCK_REALTIME);
    stoker_status status = stoker_options_set(&options, "cache", run->trial->cache)
                               ?: stoker_loader_new(dataset, transform, &options, &run->loader);
    while (status >= 0 && (status = stoker_loader_connect(run->loader, -1)) == STOKER_AGAIN)
        continue;
    return status < 0 ? error_from_library(err, status) : 0;
}

static void count_batch(struct bench *bench, struct run *run, const stoker_batch *batch)
{
    const stoker_tensor *tensor = stoker_batch_find(batch, "indices");
    const int64_t *indices = stoker_tensor_data(tensor), count = stoker_tensor_shape(tensor)[0];
    const uint8_t *valid = stoker_tensor_data(stoker_batch_find(batch, "valid"));
    run->images += count;
    for (int64_t i = 0; run->trial->first && i < count; i++) {
        bench->bad += !valid[i];
        if (valid[i] && bench->met_count < bench->met_room)
            bench->met[bench->met_count++] = indices[i];
    }
}

/* Takes an epoch's batches until the deadline, but at least one. */
static int take_epoch(struct bench *bench, struct run *run, int64_t deadline, struct error *err)
{
    stoker_status status = stoker_loader_start(run->loader);
    while (status >= 0 && status != STOKER_END && (now_ms() < deadline || run->images == 0)) {
        stoker_batch *batch;
        if ((status = stoker_loader_next(run->loader, LOOK_MS, &batch)) == STOKER_OK) {
            count_batch(bench, run, batch);
            stoker_batch_unref(batch);
        }
        for (const char *text; status >= 0 && (text = stoker_loader_take_warning(run->loader));)
            if (bench->warnings++ < MOST_WARNINGS)
                complain(text);
    }
    return status < 0 ? error_from_library(err, status) : 0;
}

static int measure(struct bench *bench, struct run *run, struct error *err)
{
    const struct command *command = bench->command;
    if (run->trial->warmed && take_epoch(bench, run, INT64_MAX, err) < 0)
        return -1;
    if (!(run->before = status_fetch(command->socket, DAEMON_TIMEOUT_MS, err)))
        return -1;
    run->images = 0;
    int64_t start = clock_ns(CLOCK_MONOTONIC), deadline = now_ms() + command->duration_ms;
    do {
        if (take_epoch(bench, run, deadline, err) < 0)
            return -1;
    } while (!run->trial->first && now_ms() < deadline);
    run->seconds = (double)(clock_ns(CLOCK_MONOTONIC) - start) / 1e9;
    AUTO_FREE char *json = NULL;
    stoker_status status;
    while ((status = stoker_loader_stats(run->loader, -1, &json)) == STOKER_AGAIN)
        continue;
    if (status < 0)
        return error_from_library(err, status);
    if (!(run->own = parse_json(json, err)))
        return -1;
    run->after = status_fetch(command->socket, DAEMON_TIMEOUT_MS, err);
    return run->after ? 0 : -1;
}

static void put_count(json_object *object, const char *name, uint64_t count)
{
    json_object_object_add(object, name, json_object_new_uint64(count));
}

static void put_number(json_object *object, const char *name, double number)
{
    char text[32];
    snprintf(text, sizeof(text), "%.6f", number);
    json_object_object_add(object, name, json_object_new_double_s(number, text));
}

static void copy_member(json_object *to, json_object *from, const char *name)
{
    if (member(from, name))
        json_object_object_add(to, name, json_object_get(member(from, name)));
}

static double growth(const struct run *run, const char *path)
{
    return MAX(member_number(run->after, path) - member_number(run->before, path), 0);
}

static int record(struct bench *bench, const struct run *run, struct error *err)
{
    json_object *result = json_object_new_object();
    if (!result || json_object_object_add(bench->report, run->trial->name, result) < 0)
        return error_no_memory(err);
    for (size_t i = 0, others = 0; i < stream_count(run->before); i++) {
        json_object *stream = stream_at(run->before, i);
        others += member_count(stream, "pid") != member_count(run->own, "pid");
        bench->others = MAX(bench->others, others);
    }
    put_count(result, "images", run->images);
    put_number(result, "seconds", run->seconds);
    put_number(result, "images_per_second", (double)run->images / run->seconds);
    put_number(result, "bytes_per_second", growth(run, "bytes_read") / run->seconds);
    put_number(result, "indexed",
               MIN(growth(run, "decoded.indexed") / (double)MAX(run->images, 1), 1));
    copy_member(result, run->own, "limited_by");
    copy_member(result, run->own, "advice");
    copy_member(bench->report, run->after, "threads");
    copy_member(bench->report, run->after, "simd");
    copy_member(bench->report, run->after, "io");
    return 0;
}

static void print_heading(const struct bench *bench)
{
    json_object *report = bench->report;
    printf("%s images; %s worker%s (%s, %s)\n"
           "RandomResizedCrop(%" PRIu64 "), flip and Normalize, to float16 in batches of %" PRIu64
           "\n\n"
           "%-14s %10s %12s  %s\n",
           figure_count(member_number(report, "images")).text, member_text(report, "threads"),
           member_count(report, "threads") == 1 ? "" : "s", member_text(report, "simd"),
           member_text(report, "io"), bench->command->size, batch_size(bench->command), "",
           "IMAGES/S", "READ/S", "AN EPOCH TAKES");
}

static void print_result(const struct bench *bench, const struct trial *trial)
{
    json_object *result = member(bench->report, trial->name);
    double rate = member_number(result, "images_per_second");
    double seconds = member_number(bench->report, "images") / rate;
    struct figure epoch = figure_clock((int64_t)seconds);
    if (seconds < 60)
        snprintf(epoch.text, sizeof(epoch.text), "%.2f s", seconds);
    if (trial->first)
        print_heading(bench);
    printf("%-14s %10s %12s  %14s%s%s\n", trial->title, figure_count(rate).text,
           figure_bytes(member_number(result, "bytes_per_second")).text, epoch.text,
           *stream_verdict(result) ? "  " : "", stream_verdict(result));
    fflush(stdout);
}

static int run_trial(struct bench *bench, const struct trial *trial, stoker_dataset *dataset,
                     struct error *err)
{
    __attribute__((cleanup(run_clear))) struct run run = {.trial = trial};
    if (open_loader(bench, dataset, &run, err) < 0 || measure(bench, &run, err) < 0 ||
        record(bench, &run, err) < 0)
        return -1;
    if (!bench->command->json)
        print_result(bench, trial);
    return 0;
}

/* Later epochs go over the files that the first has met. What a cache keeps depends on the size of
 * the dataset, so caches are tried only if those were all. */
static int run_trials(struct bench *bench, stoker_dataset *dataset, struct error *err)
{
    if (run_trial(bench, &first_epoch, dataset, err) < 0)
        return -1;
    if (bench->met_count == 0)
        return error_set(err, ERROR_DATASET, "every file that was tried is bad; see `check`");
    stoker_dataset *met;
    stoker_status status = stoker_dataset_select(dataset, bench->met, NULL, bench->met_count, &met);
    if (status < 0)
        return error_from_library(err, status);
    int result = run_trial(bench, &later_epochs, met, err);
    if (result == 0 && bench->met_count + bench->bad == stoker_dataset_size(dataset))
        result = run_trial(bench, &cached, met, err);
    stoker_dataset_free(met);
    return result;
}

static void print_notes(const struct bench *bench)
{
    double indexed = member_number(bench->report, "first_epoch.indexed");
    puts("\nA model that takes fewer images per second than this does not wait for its data.");
    if (!member(bench->report, cached.name))
        printf("Later epochs were timed on the %s files that the first had just read. If the\n"
               "folder is larger than memory, the disk may hold them to the first one's rate.\n",
               figure_count((double)bench->met_count).text);
    if (indexed >= 0.05 && bench->others == 0)
        printf("%s of the first epoch was in the seek index already; a true first is slower.\n",
               figure_percent(indexed).text);
    if (bench->others > 0)
        printf("The workers were shared with %" PRIu64 " other trainer%s.\n", bench->others,
               bench->others == 1 ? "" : "s");
    if (bench->bad > 0)
        printf("Bad files met: %" PRIu64 ". `stokerctl check` lists them all.\n", bench->bad);
}

static int bench_dataset(const struct command *command, stoker_dataset *dataset, struct error *err)
{
    size_t room = MIN(stoker_dataset_size(dataset), MOST_FILES);
    AUTO_FREE int64_t *met = calloc(room, sizeof(*met));
    AUTO_JSON json_object *report = json_object_new_object();
    if (!met || !report)
        return error_no_memory(err);
    struct bench bench = {.command = command, .report = report, .met = met, .met_room = room};
    put_count(report, "images", stoker_dataset_size(dataset));
    if (run_trials(&bench, dataset, err) < 0)
        return -1;
    put_count(report, "bad", bench.bad);
    put_count(report, "other_streams", bench.others);
    if (command->json)
        puts(json_object_to_json_string_ext(report,
                                            JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED));
    else
        print_notes(&bench);
    return 0;
}

int run_bench(const struct command *command, struct error *err)
{
    stoker_dataset *dataset = NULL;
    int result = list_folder(command, &dataset, err) ?: bench_dataset(command, dataset, err);
    stoker_dataset_free(dataset);
    return result;
}
