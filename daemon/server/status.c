#include "daemon/server/status.h"

#include "daemon/cache/disk_cache.h"
#include "daemon/pipeline/stream.h"
#include "daemon/pipeline/stuck_read.h"
#include "daemon/pipeline/verdict.h"
#include "daemon/server/members.h"

static void describe_transport(json_object *object, const struct stream *stream, bool in_full)
{
    const struct gpu_ring *gpu = stream->source.gpu;
    add_text(object, "device", stream->wants_gpu ? gpu_label(&stream->gpu_id).text : "cpu");
    add_text(object, "transport", gpu ? "cuda_ipc" : stream->wants_gpu ? "client_upload" : "host");
    if (in_full && stream->upload_reason.code != ERROR_NONE)
        add_text(object, "transport_reason", stream->upload_reason.message);
    if (stream->share.node != NO_NODE)
        add_count(object, "numa_node", stream->share.node);
    add_count(object, "gpu_bytes", gpu ? gpu_ring_bytes(gpu).slots : 0);
}

static void describe_compute(json_object *object, const struct stream *stream, bool in_full)
{
    static const char *const names[] = {"auto", "cpu", "gpu"};
    const struct compute *compute = &stream->compute;
    const struct gpu_ring *gpu = stream->source.gpu;
    add_text(object, "compute", names[compute->wanted]);
    if (!stream->wants_gpu)
        return;
    json_object *kernels = add(object, "kernels", json_object_new_object());
    add(kernels, "percent", json_object_new_double(compute_share(compute, stream->source.engine)));
    if (in_full && compute->reason.code != ERROR_NONE)
        add_text(kernels, "reason", compute->reason.message);
    add_count(kernels, "scratch_bytes", gpu ? gpu_ring_bytes(gpu).scratch : 0);
    add_count(kernels, "uploaded_bytes", compute->uploaded_bytes);
    add_count(kernels, "batches", compute->batches);
    add_count(kernels, "batches_remade", compute->remade);
    add_count(kernels, "decoded", compute->samples[ROUTE_GPU]);
    add_count(kernels, "joined", compute->samples[ROUTE_JOINED]);
    add_count(kernels, "no_room", compute->samples[ROUTE_NO_ROOM]);
}

static void describe_reuse(json_object *object, const struct reuse *reuse)
{
    static const char *const names[] = {"auto", "none", "memory", "disk"};
    add_text(object, "cache", names[reuse->mode]);
    json_object *hits = add(object, "hits", json_object_new_object());
    for (enum shelf_kind kind = 0; kind < SHELF_KINDS; kind++)
        add_count(hits, shelf_kind_name(kind), reuse->hits[kind]);
    add_count(object, "misses", reuse->misses);
}

static void add_nanoseconds(json_object *object, const char *name, int64_t ns)
{
    add_seconds(object, name, (double)ns / 1e9);
}

static uint64_t gauge_within(const _Atomic uint64_t *gauge, uint64_t least, uint64_t most)
{
    uint64_t value = gauge_read(gauge);
    return MIN(MAX(value, least), most);
}

static const struct gauges *gauges_of(const struct stream *stream)
{
    return &((const struct tickets *)stream->ring.tickets.data)->gauges;
}

static void describe_progress(json_object *object, const struct stream *stream)
{
    const struct gauges *gauges = gauges_of(stream);
    uint64_t world_size = gauge_within(&gauges->world_size, 1, UINT32_MAX);
    uint64_t samples = gauge_within(&gauges->epoch_samples, 0, MAX_POSITION);
    add_count(object, "rank", gauge_within(&gauges->rank, 0, world_size - 1));
    add_count(object, "world_size", world_size);
    add_count(object, "epoch", gauge_within(&gauges->epoch, 0, MAX_EPOCH));
    add_count(object, "epoch_samples", samples);
    add_count(object, "epoch_taken", gauge_within(&gauges->epoch_taken, 0, samples));
    add_count(object, "taken", stream->meter.now.taken);
}

static void describe_times(json_object *object, const struct meter *meter)
{
    add_nanoseconds(object, "age_seconds", meter->now.at - meter->opened_at);
    add_nanoseconds(object, "waited_seconds", meter->now.waited);
    json_object *stages = add(object, "stage_seconds", json_object_new_object());
    add_nanoseconds(stages, "disk_wait", meter->now.disk_wait);
    add_nanoseconds(stages, "read", meter->now.read);
    add_nanoseconds(stages, "decode", meter->now.decode);
    add_nanoseconds(stages, "augment", meter->now.augment);
    struct reading gained = meter_recent(meter);
    double span = (double)MAX(gained.at, 1);
    json_object *recent = add(object, "recent", json_object_new_object());
    add_seconds(recent, "samples_per_second", 1e9 * (double)gained.taken / span);
    add_seconds(recent, "waiting", (double)gained.waited / span);
}

static double threads_at_work(const struct stream *stream)
{
    struct reading recent = meter_recent(&stream->meter);
    return (double)recent.working / (double)MAX(recent.at, 1);
}

/* What the streams of one report have in common. */
struct survey {
    struct server *server;
    uid_t viewer;
    double threads_at_work;
};

static struct verdict judge(const struct stream *stream, const struct survey *survey, bool stuck)
{
    const struct server *server = survey->server;
    const struct compute *compute = &stream->compute;
    return verdict_on(&(struct evidence){
        .recent = meter_recent(&stream->meter),
        .since_taken = stream->meter.now.at - stream->meter.taken_at,
        .in_pass = gauge_read(&gauges_of(stream)->in_pass) != 0,
        .stuck = stuck,
        .starved = stream->starved_at != 0,
        .threads = server->engine.pool.active,
        .cpus = MIN((unsigned)CPU_COUNT(&server->cpus), server->machine.cpu_quota),
        .others_working = survey->threads_at_work - threads_at_work(stream),
        .cache = stream->reuse.mode,
        .decodes_fast = stream->source.plan.reduce,
        .kernels_barred = stream->source.gpu && compute->wanted == PB__COMPUTE__COMPUTE_CPU &&
                          !*stream->source.plan.cpu_reason,
        .kernels_forced =
            compute->wanted == PB__COMPUTE__COMPUTE_GPU && compute->reason.code == ERROR_NONE,
    });
}

static void describe_stuck(json_object *object, const struct stuck_read *stuck)
{
    json_object *read = add(object, "stuck", json_object_new_object());
    add_text(read, "path", stuck->path.text);
    add_seconds(read, "seconds", stuck->seconds);
}

static void describe_limit(json_object *object, struct stream *stream, const struct survey *survey,
                           bool in_full)
{
    struct stuck_read stuck;
    bool is_stuck = find_stuck_read(&stream->source, &stream->share, &stuck);
    struct verdict verdict = judge(stream, survey, is_stuck);
    add_text(object, "limited_by", limit_name(verdict.limit));
    add_text(object, "advice", verdict.advice);
    if (is_stuck && in_full)
        describe_stuck(object, &stuck);
}

static json_object *describe_stream(struct stream *stream, const struct survey *survey)
{
    uid_t viewer = survey->viewer;
    bool in_full = viewer == stream->source.user->uid || is_administrator(viewer);
    struct ring_census census = ring_count(&stream->ring);
    json_object *object = json_object_new_object();
    add_count(object, "id", stream->id);
    add_count(object, "pid", stream->pid);
    add_count(object, "uid", stream->source.user->uid);
    if (in_full) {
        add_text(object, "command", stream->command);
        add_text(object, "root", stream->source.root.path);
    }
    describe_progress(object, stream);
    describe_times(object, &stream->meter);
    describe_limit(object, stream, survey, in_full);
    add_count(object, "batch_size", stream->batch_size);
    add_count(object, "samples", stream->samples);
    add_count(object, "batches", stream->batch_count);
    add_seconds(object, "cpu_seconds", (double)stream->share.cpu_ns / 1e9);
    add_count(object, "depth", stream->depth_now);
    add_count(object, "slots", census.with_memory);
    add_count(object, "slots_ready", census.offered);
    add_count(object, "slots_held", census.held);
    add_count(object, "ring_bytes", census.bytes);
    describe_transport(object, stream, in_full);
    describe_compute(object, stream, in_full);
    describe_reuse(object, &stream->reuse);
    return object;
}

static void describe_streams(json_object *status, struct server *server, uid_t viewer)
{
    struct survey survey = {.server = server, .viewer = viewer};
    LIST_FOR_EACH (at, &server->engine.streams) {
        struct stream *stream = CONTAINER_OF(at, struct stream, link);
        stream_measure(stream);
        survey.threads_at_work += threads_at_work(stream);
    }
    json_object *streams = add(status, "streams", json_object_new_array());
    LIST_FOR_EACH (at, &server->engine.streams)
        append(streams, describe_stream(CONTAINER_OF(at, struct stream, link), &survey));
}

static void describe_machine(json_object *status, struct server *server)
{
    struct engine *engine = &server->engine;
    add_count(status, "threads", engine->pool.active);
    json_object *cpus = add(status, "cpus", json_object_new_array());
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &server->cpus))
            append(cpus, json_object_new_int(cpu));
    add_text(status, "simd", server->simd);
    add_text(status, "io", engine->pool.use_io_uring ? "io_uring" : "pread");
    if (server->io_uring_refusal.code != ERROR_NONE)
        add_text(status, "io_reason", server->io_uring_refusal.message);
    json_object *memory = add(status, "memory", json_object_new_object());
    add_count(memory, "limit", engine->budget.limit);
    struct budget_report report = budget_report(&engine->budget);
    add_count(memory, "current_limit", report.current);
    add_count(memory, "own", report.own);
    add_count(memory, "rings", report.used[BUDGET_RINGS]);
    add_count(memory, "work", report.used[BUDGET_WORK]);
    add_count(memory, "caches", report.used[BUDGET_CACHES]);
}

/* The sum over all workers of one counter. */
static uint64_t tally_total(const struct pool *pool, size_t offset)
{
    uint64_t total = 0;
    for (unsigned i = 0; i < pool->started; i++)
        total += *(const _Atomic uint64_t *)((const char *)&pool->workers[i]->tally + offset);
    return total;
}

#define TALLY(pool, member) tally_total(pool, offsetof(struct tally, member))

static void describe_decoding(json_object *status, struct engine *engine)
{
    const struct pool *pool = &engine->pool;
    add_count(status, "bytes_read", TALLY(pool, bytes_read));
    json_object *decoded = add(status, "decoded", json_object_new_object());
    add_count(decoded, "indexed", TALLY(pool, paths[PATH_INDEXED]));
    add_count(decoded, "first_visit", TALLY(pool, paths[PATH_FIRST_VISIT]));
    add_count(decoded, "libjpeg", TALLY(pool, paths[PATH_LIBJPEG]));
    add_count(decoded, "other_formats", TALLY(pool, paths[PATH_OTHER_FORMAT]));
    json_object *declined = add(status, "declined", json_object_new_object());
    for (int reason = JPEG_OK + 1; reason < JPEG_STATUS_COUNT; reason++)
        if (TALLY(pool, declined[reason]) > 0)
            add_count(declined, jpeg_status_name(reason), TALLY(pool, declined[reason]));

    struct index_report report = index_store_report(&engine->index);
    json_object *index = add(status, "index", json_object_new_object());
    add_text(index, "directory", engine->index.directory);
    add_count(index, "bytes", report.bytes);
    add_count(index, "limit", report.limit);
    add_count(index, "not_kept", TALLY(pool, not_kept));
    add_count(index, "stale", TALLY(pool, stale));
    if (*report.problem)
        add_text(index, "problem", report.problem);
}

static void describe_disk_cache(json_object *status, struct engine *engine)
{
    struct disk_report report = disk_cache_report(engine->disk_cache);
    json_object *object = add(status, "disk_cache", json_object_new_object());
    add_text(object, "directory", report.directory);
    add_count(object, "bytes", report.bytes);
    add_count(object, "limit", report.limit);
    if (*report.problem)
        add_text(object, "problem", report.problem);
}

static void describe_scans(json_object *status, struct scans *scans, uid_t viewer)
{
    json_object *object = add(status, "scans", json_object_new_object());
    add_count(object, "started", scans->started);
    add_count(object, "joined", scans->joined);
    add_count(object, "shards_read", scans->shards.read);
    add_count(object, "shards_recalled", scans->shards.recalled);
    struct stuck_read stuck;
    if (scans_find_stuck(scans, viewer, &stuck))
        describe_stuck(object, &stuck);
}

static const char *describe_confinement(const struct server *server)
{
    if (!server->engine.policy->confined)
        return "none";
    return server->has_landlock ? "landlock" : "openat2";
}

char *status_json(struct server *server, uid_t viewer)
{
    json_object *status = json_object_new_object();
    if (!status)
        return NULL;
    add_text(status, "release", STOKER_RELEASE);
    add_count(status, "pid", getpid());
    add_text(status, "socket", server->listener->address.sun_path);
    add_seconds(status, "uptime_seconds", (double)(now_ms() - server->started_at) / 1e3);
    add(status, "shared", json_object_new_boolean(server->config->shared));
    add_text(status, "confinement", describe_confinement(server));
    describe_machine(status, server);
    add_count(status, "samples", server->engine.samples);
    describe_decoding(status, &server->engine);
    describe_disk_cache(status, &server->engine);
    describe_scans(status, &server->scans, viewer);
    describe_streams(status, server, viewer);
    return into_text(status);
}
