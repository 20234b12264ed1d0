/* stokerctl metrics: the daemon's status in Prometheus's text format. A member that is absent gives
 * no sample, and a family with no sample is left out. */
#include <stdio.h>

#include "client/ctl/drives.h"
#include "client/ctl/members.h"
#include "client/ctl/verbs.h"

/* With a `label`, the member is an object, and each of its members (or of `only`) is a sample. */
struct family {
    const char *name, *path, *help;
    const char *label;
    const char *const *only;
};

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct family of_daemon[] = {
    {"uptime_seconds", "uptime_seconds", .help = "Time since the daemon started."},
    {"workers", "threads", .help = "Worker threads that run."},
    {"samples_total", "samples", .help = "Samples made for all streams."},
    {"read_bytes_total", "bytes_read", .help = "Bytes read from datasets."},
    {"decoded_total", "decoded", "Images decoded, by the way taken.", .label = "way"},
    {"memory_limit_bytes", "memory.limit", .help = "The memory budget."},
    {"memory_current_limit_bytes", "memory.current_limit", .help = "The budget under pressure."},
    {"memory_bytes", "memory", "Memory taken from the budget.", "use",
     NAMES("own", "rings", "work", "caches")},
    {"index_bytes", "index.bytes", .help = "Size of the seek index."},
    {"index_limit_bytes", "index.limit", .help = "Limit on the seek index."},
    {"disk_cache_bytes", "disk_cache.bytes", .help = "Size of the disk cache."},
    {"disk_cache_limit_bytes", "disk_cache.limit", .help = "Limit on the disk cache."},
};

static const struct family of_stream[] = {
    {"stream_samples_total", "samples", .help = "Samples made, prefetch included."},
    {"stream_taken_samples_total", "taken", .help = "Samples that the trainer has taken."},
    {"stream_epoch", "epoch", .help = "The epoch under way."},
    {"stream_epoch_samples", "epoch_samples", .help = "This rank's samples in the epoch."},
    {"stream_epoch_taken_samples", "epoch_taken", .help = "Those of them that it has taken."},
    {"stream_waited_seconds_total", "waited_seconds", .help = "The trainer's wait for batches."},
    {"stream_cpu_seconds_total", "cpu_seconds", .help = "The workers' CPU time."},
    {"stream_stage_seconds_total", "stage_seconds", "Time in each stage.", .label = "stage"},
    {"stream_cache_hits_total", "hits", "Samples reused, by what was kept.", .label = "kind"},
    {"stream_cache_misses_total", "misses", .help = "Samples made afresh."},
    {"stream_ready_batches", "slots_ready", .help = "Batches that wait for the trainer."},
    {"stream_held_batches", "slots_held", .help = "Batches that the trainer holds."},
    {"stream_ring_bytes", "ring_bytes", .help = "Size of the stream's slots."},
    {"stream_gpu_bytes", "gpu_bytes", .help = "Size of its slots on the GPU."},
    {"stream_stuck_seconds", "stuck.seconds", .help = "Age of a read that hangs."},
};

/* Writes the samples of one family, and its heading before the first. */
struct writer {
    const char *name, *help;
    bool headed, labelled;
};

static void begin_sample(struct writer *writer)
{
    const char *suffix = strrchr(writer->name, '_');
    if (!writer->headed)
        printf("# HELP stoker_%s %s\n# TYPE stoker_%s %s\n", writer->name, writer->help,
               writer->name, suffix && strcmp(suffix, "_total") == 0 ? "counter" : "gauge");
    printf("stoker_%s", writer->name);
    writer->headed = true;
    writer->labelled = false;
}

/* The daemon's texts are printable already, which leaves two characters to escape. */
static void add_label(struct writer *writer, const char *name, const char *value)
{
    if (!*value)
        return;
    printf("%c%s=\"", writer->labelled ? ',' : '{', name);
    for (; *value; value++) {
        if (*value == '"' || *value == '\\')
            putchar('\\');
        putchar(*value);
    }
    putchar('"');
    writer->labelled = true;
}

static void end_sample(const struct writer *writer, double value)
{
    printf("%s %.16g\n", writer->labelled ? "}" : "", value);
}

static void write_alone(const char *name, const char *help, double value)
{
    struct writer writer = {.name = name, .help = help};
    begin_sample(&writer);
    end_sample(&writer, value);
}

/* `owner` is the status, which has no id, or a stream. */
static void begin_sample_of(struct writer *writer, json_object *owner)
{
    begin_sample(writer);
    add_label(writer, "stream", member_text(owner, "id"));
}

static void write_number(struct writer *writer, json_object *owner, const char *label,
                         const char *key, json_object *value)
{
    if (!json_object_is_type(value, json_type_int) && !json_object_is_type(value, json_type_double))
        return;
    begin_sample_of(writer, owner);
    add_label(writer, label, key);
    end_sample(writer, json_object_get_double(value));
}

static void write_member(struct writer *writer, const struct family *family, json_object *owner)
{
    json_object *found = member(owner, family->path);
    if (!family->label) {
        write_number(writer, owner, "", "", found);
    } else if (family->only) {
        for (const char *const *key = family->only; *key; key++)
            write_number(writer, owner, family->label, *key, member(found, *key));
    } else if (json_object_is_type(found, json_type_object)) {
        json_object_object_foreach (found, key, value)
            write_number(writer, owner, family->label, key, value);
    }
}

static void write_info(struct writer *writer, json_object *owner, const char *const *names)
{
    begin_sample_of(writer, owner);
    for (; *names; names++)
        add_label(writer, *names, member_text(owner, *names));
    end_sample(writer, 1);
}

/* Every verdict has a sample, so that each series can be averaged over time. */
static void write_verdict(struct writer *writer, json_object *stream)
{
    static const char *const limits[] = {"trainer", "cpus", "disk", "gpu", "idle", "unknown"};
    const char *limit = member_text(stream, "limited_by");
    for (size_t i = 0; *limit && i < COUNT_OF(limits); i++) {
        begin_sample_of(writer, stream);
        add_label(writer, "by", limits[i]);
        end_sample(writer, strcmp(limit, limits[i]) == 0);
    }
}

static void write_daemon(json_object *status)
{
    struct writer info = {.name = "daemon_info", .help = "Which daemon this is."};
    write_info(&info, status, NAMES("release", "socket", "simd", "io"));
    for (size_t i = 0; i < COUNT_OF(of_daemon); i++) {
        struct writer writer = {.name = of_daemon[i].name, .help = of_daemon[i].help};
        write_member(&writer, &of_daemon[i], status);
    }
    write_alone("streams", "Streams that are open.", (double)stream_count(status));
}

static void write_streams(json_object *status)
{
    size_t count = stream_count(status);
    struct writer info = {.name = "stream_info", .help = "Whose stream this is."};
    for (size_t s = 0; s < count; s++)
        write_info(&info, stream_at(status, s),
                   NAMES("pid", "uid", "rank", "world_size", "device", "command", "root"));
    struct writer verdict = {.name = "stream_limited", .help = "1 for what limits the stream."};
    for (size_t s = 0; s < count; s++)
        write_verdict(&verdict, stream_at(status, s));
    for (size_t i = 0; i < COUNT_OF(of_stream); i++) {
        struct writer writer = {.name = of_stream[i].name, .help = of_stream[i].help};
        for (size_t s = 0; s < count; s++)
            write_member(&writer, &of_stream[i], stream_at(status, s));
    }
}

static void write_drives(void)
{
    struct drives drives;
    drives_read(&drives);
    struct writer writer = {.name = "nvme_temperature_celsius", .help = "A drive's temperature."};
    for (const struct drive *drive = drives.all; drive < drives.all + drives.count; drive++) {
        begin_sample(&writer);
        add_label(&writer, "drive", drive->name);
        end_sample(&writer, drive->celsius);
    }
}

int run_metrics(const struct command *command, struct error *err)
{
    AUTO_JSON json_object *status = status_fetch(command->socket, DAEMON_TIMEOUT_MS, err);
    write_alone("up", "Whether the daemon answered.", status != NULL);
    write_drives();
    if (!status)
        return -1;
    write_daemon(status);
    write_streams(status);
    return 0;
}
