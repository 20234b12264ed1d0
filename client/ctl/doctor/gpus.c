/* The driver, the GPUs, and on each a real export from one process into another. */
#include <poll.h>
#include <sys/socket.h>

#include "client/ctl/doctor/doctor.h"
#include "proto/cuda/memory.h"
#include "proto/frame.h"
#include "proto/wire.h"

#define MAX_GPUS 64
#define PATTERN_SIZE 4096

struct inventory {
    struct error error;
    int version, count;
    bool can_record;
    struct gpu {
        char name[96];
        struct gpu_id id;
        size_t memory;
        int major, minor;
        struct error no_sharing;
    } gpus[MAX_GPUS];
};

/* One end of a trial. */
struct party {
    int ordinal, socket, other_socket;
    bool exports;
    struct error error;
};

static int describe_gpu(struct gpu *gpu, int ordinal, struct error *err)
{
    CUdevice device = 0;
    if (CUDA(err, cuDeviceGet, &device, ordinal) < 0)
        return -1;
    cuda_check_sharing(device, &gpu->no_sharing);
    return CUDA(err, cuDeviceGetName, gpu->name, sizeof(gpu->name) - 1, device) ||
           cuda_device_id(device, &gpu->id, err) ||
           CUDA(err, cuDeviceTotalMem_v2, &gpu->memory, device) ||
           CUDA(err, cuDeviceGetAttribute, &gpu->major,
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device) ||
           CUDA(err, cuDeviceGetAttribute, &gpu->minor,
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
}

static void take_inventory(void *result)
{
    struct inventory *found = result;
    struct error *err = &found->error;
    if (cuda_load(err) < 0 || CUDA(err, cuDriverGetVersion, &found->version) < 0 ||
        CUDA(err, cuDeviceGetCount, &found->count) < 0)
        return;
    found->can_record = cuda.cuCtxRecordEvent && found->version >= 12050;
    found->count = MIN(found->count, MAX_GPUS);
    for (int i = 0; i < found->count && describe_gpu(&found->gpus[i], i, err) == 0;)
        i++;
}

static void make_pattern(uint8_t pattern[PATTERN_SIZE])
{
    for (int i = 0; i < PATTERN_SIZE; i++)
        pattern[i] = (uint8_t)(i * 7 + i / 256);
}

/* It frees its own hold before the other looks, as a daemon that has died would. */
static int export_pattern(const struct context *context, int socket, struct error *err)
{
    uint8_t pattern[PATTERN_SIZE];
    make_pattern(pattern);
    struct gpu_memory memory = {0};
    AUTO_CLOSE int fd = gpu_memory_export(&memory, context->device, sizeof(pattern), err);
    if (fd < 0)
        return -1;
    Pb__Ready ready = PB__READY__INIT;
    ready.size = memory.size;
    int result = context_upload(context, memory.address, pattern, sizeof(pattern), err);
    gpu_memory_free(&memory);
    struct frame_writer writer = {0};
    if (result == 0 && (result = frame_writer_push(&writer, &ready.base, take_fd(&fd), err)) == 0)
        result = frame_writer_flush(&writer, socket, err);
    frame_writer_clear(&writer);
    return result;
}

static int receive_export(int socket, uint64_t *size, struct error *err)
{
    AUTO_FRAME struct frame frame = FRAME_INIT;
    struct frame_reader reader = {0};
    int result;
    while ((result = frame_reader_next(&reader, &frame, err)) == 0 &&
           (result = frame_reader_fill(&reader, socket, err)) >= 0)
        if (result == 0)
            poll(&(struct pollfd){socket, POLLIN, 0}, 1, -1);
    Pb__Ready *ready = result > 0 ? pb__ready__unpack(NULL, frame.size, frame.data) : NULL;
    frame_reader_clear(&reader);
    if (!ready)
        return result < 0 ? -1 : error_no_memory(err);
    *size = ready->size;
    pb__ready__free_unpacked(ready, NULL);
    return take_fd(&frame.fds[0]);
}

static int import_pattern(const struct context *context, int socket, struct error *err)
{
    uint8_t expected[PATTERN_SIZE], found[PATTERN_SIZE] = {0};
    uint64_t size = 0;
    struct gpu_memory memory;
    AUTO_CLOSE int fd = receive_export(socket, &size, err);
    if (fd < 0 || gpu_memory_import(&memory, context->device, fd, size, err) < 0)
        return -1;
    int result = context_download(context, found, memory.address, sizeof(found), err);
    gpu_memory_free(&memory);
    make_pattern(expected);
    if (result == 0 && memcmp(found, expected, sizeof(found)) != 0)
        return error_set(err, ERROR_DEVICE, "the importer read other bytes than were written");
    return result;
}

static void play_part(void *result)
{
    struct party *party = result;
    struct error *err = &party->error;
    struct context context;
    struct visit visit;
    CUdevice device = 0;
    close(party->other_socket);
    if (cuda_load(err) < 0 || CUDA(err, cuDeviceGet, &device, party->ordinal) < 0 ||
        context_open(&context, device, err) < 0)
        return;
    if (context_enter(&context, &visit, err) == 0)
        (party->exports ? export_pattern : import_pattern)(&context, party->socket, err);
    context_leave(&visit);
    context_close(&context);
}

static int try_sharing(int ordinal, struct error *err)
{
    int sockets[2], started = 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0)
        return error_from_errno(err, "cannot make a socket");
    struct probe probes[2];
    struct party parties[2] = {
        {.ordinal = ordinal, .socket = sockets[0], .other_socket = sockets[1], .exports = true},
        {.ordinal = ordinal, .socket = sockets[1], .other_socket = sockets[0]},
    };
    while (started < 2 &&
           probe_start(&probes[started], play_part, &parties[started], sizeof(*parties), err) == 0)
        started++;
    close(sockets[0]);
    close(sockets[1]);
    int result = started == 2 ? 0 : -1;
    for (int i = 0; i < started; i++) {
        struct error failure;
        if (probe_finish(&probes[i], &parties[i], &failure) == 0)
            failure = parties[i].error;
        /* One that only saw the other hang up has nothing to add. */
        if (failure.code != ERROR_NONE && (result == 0 || err->code == ERROR_DAEMON)) {
            *err = failure;
            result = error_context(err, "%s", i == 0 ? "exporting" : "importing");
        }
    }
    return result;
}

static void examine_gpu(const struct gpu *gpu, int ordinal)
{
    char subject[24];
    snprintf(subject, sizeof(subject), "cuda:%d", ordinal);
    finding(FINE, subject, NULL, "%s, sm_%d%d, %.0f MiB, %s", gpu->name, gpu->major, gpu->minor,
            in_mib(gpu->memory), gpu_label(&gpu->id).text);
    struct error err = gpu->no_sharing;
    if (err.code == ERROR_NONE && try_sharing(ordinal, &err) == 0)
        finding(FINE, subject, NULL, "memory exported by one process was read back in another");
    else
        finding(
            NOTE, subject,
            strstr(err.message, "compute mode")
                ? "trainers will upload batches themselves; to share, run nvidia-smi -c DEFAULT"
                : "trainers will upload batches themselves, which is slower; check that the GPU "
                  "has free memory, and update the driver",
            "memory cannot be shared: %s", err.message);
}

void examine_gpus(void)
{
    static struct inventory found;
    struct error err;
    struct probe probe;
    if (probe_start(&probe, take_inventory, &found, sizeof(found), &err) < 0 ||
        probe_finish(&probe, &found, &err) < 0) {
        finding(PROBLEM, "driver", "see whether nvidia-smi works; the GPU may need a reset", "%s",
                err.message);
        return;
    }
    if (found.error.code != ERROR_NONE) {
        finding(NOTE, "driver", "device=\"cpu\" works without it; device=\"cuda\" does not", "%s",
                found.error.message);
        return;
    }
    finding(found.can_record ? FINE : NOTE, "driver",
            found.can_record
                ? NULL
                : "every few steps a trainer waits for its GPU, to fence used batches; "
                  "a driver for CUDA 12.5 or later spares that",
            "CUDA %d.%d, with %d GPU%s", found.version / 1000, found.version % 1000 / 10,
            found.count, found.count == 1 ? "" : "s");
    for (int i = 0; i < found.count; i++)
        examine_gpu(&found.gpus[i], i);
}
