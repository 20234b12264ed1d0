#include "daemon/pipeline/opening.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>

#include "daemon/pipeline/batch.h"
#include "daemon/pipeline/prefetch.h"

struct opening {
    struct task task;
    struct stream *stream;
    int node;
    struct error error;
};

static int check_fit(const struct stream *stream, uint64_t room, const char *whose,
                     const char *remedy, struct error *err)
{
    const struct plan *plan = &stream->source.plan;
    uint64_t sample = outputs_bytes(&plan->outputs, 1) + plan->mixer.bytes_each;
    room -= room % getpagesize();
    uint64_t bytes = round_up(outputs_bytes(&plan->outputs, stream->batch_size), getpagesize()) +
                     stream->batch_size * plan->mixer.bytes_each;
    if (sample > room)
        return error_set(err, ERROR_MEMORY,
                         "one sample takes %.1f MiB, and %s %.1f MiB for batches; make the images "
                         "smaller, or %s",
                         in_mib(sample), whose, in_mib(room), remedy);
    if (bytes > room)
        return error_set(err, ERROR_MEMORY,
                         "a batch of %u takes %.1f MiB, and %s %.1f MiB for batches; "
                         "use a batch_size of at most %" PRIu64 ", or %s",
                         stream->batch_size, in_mib(bytes), whose, in_mib(room), room / sample,
                         remedy);
    return 0;
}

/* Caches would make way, and other streams would take turns. */
static int check_free_memory(const struct stream *stream, struct error *err)
{
    struct engine *engine = stream->source.engine;
    struct budget_report memory = budget_report(&engine->budget);
    uint64_t room = machine_measure(engine->steward.top).available + memory.used[BUDGET_CACHES] +
                    memory.used[BUDGET_RINGS];
    return check_fit(stream, room, "the machine or its cgroup has only", "free some memory", err);
}

static int check_batch_size(const struct stream *stream, struct error *err)
{
    if (stream->batch_size < 1 || stream->batch_size > MAX_BATCH_SIZE)
        return error_set(err, ERROR_ARGUMENT, "batch_size must be 1 to %d, not %u", MAX_BATCH_SIZE,
                         stream->batch_size);
    struct ring_memory rings = allowance_at_best(&stream->source.user->memory);
    return check_fit(stream, rings.limit, rings.whose, rings.remedy, err);
}

static void read_command(pid_t pid, char *command, size_t size)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/cmdline", pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, command, size - 1);
    for (ssize_t i = 0; i < got - 1; i++)
        command[i] = command[i] ?: ' ';
}

static int note_gpu(struct stream *stream, const struct credentials *who, const Pb__Gpu *gpu,
                    struct error *err)
{
    if (gpu->uuid.len != sizeof(stream->gpu_id.bytes))
        return error_set(err, ERROR_ARGUMENT, "a GPU's UUID has 16 bytes, not %zu", gpu->uuid.len);
    stream->wants_gpu = true;
    memcpy(stream->gpu_id.bytes, gpu->uuid.data, gpu->uuid.len);
    if (gpu->upload_reason.len)
        error_format(&stream->upload_reason, ERROR_DEVICE, 0, "%.*s",
                     WIRE_TEXT_ARGS(gpu->upload_reason));
    else if (!policy_allows_gpu(stream->source.engine->policy, who, &stream->gpu_id))
        error_format(&stream->upload_reason, ERROR_DEVICE, 0,
                     "the daemon's configuration does not give user %u this GPU", who->uid);
    return 0;
}

static bool is_on_tmpfs(int fd)
{
    struct statfs status;
    return fd >= 0 && fstatfs(fd, &status) == 0 && status.f_type == TMPFS_MAGIC;
}

static void look_around(struct task *task)
{
    struct opening *opening = CONTAINER_OF(task, struct opening, task);
    struct stream *stream = opening->stream;
    read_command(stream->pid, stream->command, sizeof(stream->command));
    if (check_free_memory(stream, &opening->error) < 0)
        return;
    if (root_open(&stream->source.root, &stream->source.listing, &opening->error) < 0)
        return;
    reuse_open(&stream->reuse, &stream->source);
    stream->share.on_tmpfs = is_on_tmpfs(stream->source.root.fd);
    if (stream->wants_gpu && stream->upload_reason.code == ERROR_NONE)
        stream->source.gpu =
            gpu_ring_open(&stream->gpu_id, stream->source.engine->notes, &stream->upload_reason);
    const struct engine *engine = stream->source.engine;
    opening->node = stream->source.gpu ? numa_node_of(&engine->pool.numa, engine->steward.top,
                                                      gpu_ring_address(stream->source.gpu))
                                       : NO_NODE;
}

static void answer(struct task *task)
{
    AUTO_FREE struct opening *opening = CONTAINER_OF(task, struct opening, task);
    struct stream *stream = opening->stream;
    struct engine *engine = stream->source.engine;
    stream->state = STREAM_UNOPENED;
    if (!stream->outbox) {
        stream_close(stream); /* the client left meanwhile; now it can be finished */
        return;
    }
    int tickets = -1;
    if (opening->error.code != ERROR_NONE ||
        (tickets = ring_init(&stream->ring, &engine->mailbox, opening->node, &opening->error)) <
            0) {
        outbox_fail(stream->outbox, &opening->error, 0);
        return;
    }
    stream->state = STREAM_OPEN;
    compute_begin(&stream->compute, &stream->source, stream->batch_size);
    stream->share.mount = stream->source.root.device;
    pool_set_node(&engine->pool, &stream->share, opening->node);
    prefetch_review(stream);
    stream->id = ++engine->streams_opened;
    list_append(&engine->streams, &stream->link);
    Pb__StreamOpened opened = PB__STREAM_OPENED__INIT;
    opened.id = stream->id;
    opened.shares_gpu = stream->source.gpu != NULL;
    opened.upload_reason = wire_text(stream->upload_reason.message);
    OUTBOX_SEND(stream->outbox, stream_opened, STREAM_OPENED, &opened, tickets);
}

static int begin_opening(struct stream *stream, const struct credentials *who,
                         const Pb__OpenStream *open, int listing_fd, int annotations_fd,
                         struct error *err)
{
    struct source *source = &stream->source;
    stream->batch_size = open->batch_size;
    stream->compute.wanted = open->compute;
    if (root_from_wire(&source->root, open->root, err) < 0 ||
        listing_map(&source->listing, listing_fd, err) < 0 ||
        (open->annotated && annotations_map(&source->annotations, annotations_fd,
                                            source->listing.header.samples, err) < 0) ||
        plan_init(&source->plan, open, &source->annotations, source->engine->cpu, err) < 0 ||
        check_batch_size(stream, err) < 0 ||
        (open->gpu && note_gpu(stream, who, open->gpu, err) < 0))
        return -1;
    reuse_init(&stream->reuse, source, open);
    AUTO_FREE struct opening *opening = calloc(1, sizeof(*opening));
    if (!opening)
        return error_no_memory(err);
    opening->task = (struct task){.run = look_around, .finish = answer, .name = "open"};
    opening->stream = stream;
    if (task_start(&opening->task, &source->engine->mailbox, err) < 0)
        return -1;
    opening = NULL;
    stream->state = STREAM_OPENING;
    return 0;
}

void stream_open(struct stream *stream, const struct credentials *who, const Pb__OpenStream *open,
                 int listing_fd, int annotations_fd)
{
    struct error err;
    stream->pid = who->pid;
    if (begin_opening(stream, who, open, listing_fd, annotations_fd, &err) < 0)
        outbox_fail(stream->outbox, &err, 0);
}
