#include "daemon/gpu/gpu.h"

#include "daemon/gpu/card.h"
#include "daemon/pipeline/engine.h"
#include "proto/cuda/memory.h"
#include "proto/wire.h"

/* A slot belongs to whichever thread has the batch that fills it. Its memory stays until the ring
 * closes: the client has imported it, so freeing it here would give nothing back. */
struct gpu_ring {
    struct card *card;
    _Atomic uint64_t bytes, scratch_bytes;
    CUdeviceptr scratch; /* for one program at a time, upload included; the card's thread's */
    struct gpu_slot {
        struct gpu_memory memory;
        int unsent_fd;
    } slots[MAX_SLOTS];
};

static void unpin(struct slot_memory *staging)
{
    struct card *card = staging->pinned_by;
    struct visit visit;
    if (context_enter_to_free(&card->context, &visit) == 0)
        CUDA_UNDO(cuMemHostUnregister, staging->host.data);
    context_leave(&visit);
    card_check_health(card, NULL);
    card_unref(card);
}

static int pin(struct card *card, struct slot_memory *staging, struct error *err)
{
    if (staging->pinned_by)
        return 0;
    if (CUDA(err, cuMemHostRegister_v2, staging->host.data, staging->host.size, 0) < 0)
        return error_context(err, "cannot pin %.1f MiB", in_mib(staging->host.size));
    staging->pinned_by = card_ref(card);
    staging->unpin = unpin;
    close_fd(&staging->unsent_fd); /* it is never lent */
    return 0;
}

static void clear_slot(struct gpu_ring *ring, struct gpu_slot *slot)
{
    ring->bytes -= slot->memory.size;
    gpu_memory_free(&slot->memory);
    close_fd(&slot->unsent_fd);
}

/* New memory may still hold another user's batch, and the client can read all of a slot. */
static int wipe(const struct context *context, struct gpu_memory memory, struct error *err)
{
    return CUDA(err, cuMemsetD8Async, memory.address, 0, memory.size, context->stream)
               ?: context_wait(context, err);
}

static int provide(struct gpu_ring *ring, struct gpu_slot *slot, uint64_t size, struct error *err)
{
    if (slot->memory.size >= size)
        return 0;
    clear_slot(ring, slot);
    slot->unsent_fd = gpu_memory_export(&slot->memory, ring->card->context.device, size, err);
    ring->bytes += slot->memory.size;
    if (slot->unsent_fd >= 0 && wipe(&ring->card->context, slot->memory, err) == 0)
        return 0;
    clear_slot(ring, slot);
    return -1;
}

static void free_scratch(struct gpu_ring *ring)
{
    if (ring->scratch_bytes)
        CUDA_UNDO(cuMemFree_v2, ring->scratch);
    ring->scratch_bytes = 0;
}

/* A trainer's peaks come later, as in validation. */
static int check_headroom(uint64_t size, struct error *err)
{
    size_t available, total;
    if (CUDA(err, cuMemGetInfo_v2, &available, &total) < 0)
        return -1;
    uint64_t headroom = MIN(total / 8, GIB);
    if (available < size + headroom)
        return error_set(err, ERROR_DEVICE,
                         "it has %.0f MiB free, and %.0f are left to the trainer",
                         in_mib(available), in_mib(headroom));
    return 0;
}

static int provide_scratch(struct gpu_ring *ring, struct program_sizes sizes, bool unasked,
                           struct error *err)
{
    uint64_t size = sizes.upload + sizes.scratch;
    if (ring->scratch_bytes >= size)
        return 0;
    free_scratch(ring);
    if ((unasked && check_headroom(size, err) < 0) ||
        CUDA(err, cuMemAlloc_v2, &ring->scratch, size) < 0)
        return error_context(err,
                             "no room on the GPU for the kernels' %.0f MiB (stokerd's "
                             "--gpu-scratch can make that less)",
                             in_mib(size));
    ring->scratch_bytes = size;
    return 0;
}

static void run_program(struct upload *upload, CUdeviceptr slot)
{
    struct gpu_ring *ring = upload->ring;
    struct card *card = ring->card;
    struct error *err = &upload->refusal;
    int result = -1;
    if (module_prepare(&card->module, &card->context, upload->engine, err) == 0 &&
        provide_scratch(ring, upload->program->sizes, upload->unasked, err) == 0)
        result =
            module_run(&card->module, &card->context, upload->program, ring->scratch, slot, err);
    upload->stale = result > 0;
    if (result < 0)
        card_check_health(card, err->message);
}

static int copy_in(struct upload *upload, struct error *err)
{
    struct card *card = upload->ring->card;
    struct gpu_slot *slot = &upload->ring->slots[upload->slot];
    AUTO_LEAVE struct visit visit;
    if (context_enter(&card->context, &visit, err) < 0 ||
        provide(upload->ring, slot, upload->slot_bytes, err) < 0 ||
        pin(card, upload->staging, err) < 0)
        return -1;
    if (upload->program) {
        run_program(upload, slot->memory.address);
        return 0;
    }
    if (upload->frees_scratch)
        free_scratch(upload->ring);
    return context_upload(&card->context, slot->memory.address, upload->staging->host.data,
                          upload->bytes, err);
}

static void rest(struct gpu_ring *ring)
{
    AUTO_LEAVE struct visit visit;
    if (context_enter_to_free(&ring->card->context, &visit) == 0)
        free_scratch(ring);
}

static void run_upload(struct list *item)
{
    struct upload *upload = CONTAINER_OF(item, struct upload, link);
    if (!upload->staging)
        rest(upload->ring);
    bool failed = upload->staging && copy_in(upload, upload->error) < 0;
    if (failed)
        upload->error->code = ERROR_DEVICE; /* whatever it was, host slots may do better */
    card_check_health(upload->ring->card, failed ? upload->error->message : NULL);
    mailbox_post(&upload->engine->mailbox, upload->letter);
}

void gpu_ring_upload(struct upload *upload)
{
    card_submit(upload->ring->card, &upload->link);
}

int gpu_ring_take_slot(struct gpu_ring *ring, unsigned slot, uint64_t *size)
{
    *size = ring->slots[slot].memory.size;
    return take_fd(&ring->slots[slot].unsent_fd);
}

const char *gpu_ring_address(const struct gpu_ring *ring)
{
    return ring->card->address;
}

struct gpu_bytes gpu_ring_bytes(const struct gpu_ring *ring)
{
    return (struct gpu_bytes){ring->bytes, ring->scratch_bytes};
}

struct gpu_ring *gpu_ring_open(const struct gpu_id *id, const char *notes, struct error *err)
{
    AUTO_FREE struct gpu_ring *ring = calloc(1, sizeof(*ring));
    if (!ring) {
        error_format(err, ERROR_MEMORY, 0, "out of memory");
        return NULL;
    }
    for (unsigned slot = 0; slot < MAX_SLOTS; slot++)
        ring->slots[slot].unsent_fd = -1;
    ring->card = card_acquire(id, notes, run_upload, err);
    return ring->card ? TAKE(ring) : NULL;
}

void gpu_ring_close(struct gpu_ring *ring)
{
    if (!ring)
        return;
    struct visit visit;
    context_enter_to_free(&ring->card->context, &visit);
    for (unsigned slot = 0; slot < MAX_SLOTS; slot++)
        clear_slot(ring, &ring->slots[slot]);
    free_scratch(ring);
    context_leave(&visit);
    card_check_health(ring->card, NULL);
    card_unref(ring->card);
    free(ring);
}
