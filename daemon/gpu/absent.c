/* gpu.h for a build without the CUDA Toolkit. No ring ever opens, so only two of these are used. */
#include "daemon/gpu/gpu.h"

struct gpu_ring *gpu_ring_open(const struct gpu_id *id, const char *notes, struct error *err)
{
    (void)id, (void)notes;
    error_format(err, ERROR_UNSUPPORTED, 0, "the daemon was built without the CUDA Toolkit");
    return NULL;
}

void gpu_ring_close(struct gpu_ring *ring)
{
    (void)ring;
}

const char *gpu_ring_address(const struct gpu_ring *ring)
{
    (void)ring;
    abort();
}

struct gpu_bytes gpu_ring_bytes(const struct gpu_ring *ring)
{
    (void)ring;
    abort();
}

void gpu_ring_upload(struct upload *upload)
{
    (void)upload;
    abort();
}

int gpu_ring_take_slot(struct gpu_ring *ring, unsigned slot, uint64_t *size)
{
    (void)ring, (void)slot, (void)size;
    abort();
}
