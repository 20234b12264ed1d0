#include "client/lib/batch.h"

_Static_assert((int)STOKER_BOOL == PB__DTYPE__BOOL, "stoker_dtype must follow stoker.proto");

struct extents {
    uint64_t slot, small_parts; /* the bytes in use */
};

static int measure(const Pb__Tensor *tensor, uint64_t slot_size, struct extents *extents,
                   struct error *err)
{
    uint64_t bytes = wire_dtype_size(tensor->dtype);
    bool valid = bytes > 0 && tensor->n_shape <= MAX_DIMENSIONS;
    for (size_t i = 0; valid && i < tensor->n_shape; i++)
        valid = tensor->shape[i] >= 0 && !__builtin_mul_overflow(bytes, tensor->shape[i], &bytes);
    if (tensor->data.len)
        valid &= bytes == tensor->data.len;
    else
        valid &= tensor->offset % TENSOR_ALIGNMENT == 0 && tensor->offset <= slot_size &&
                 bytes <= slot_size - tensor->offset;
    if (!valid)
        return error_set(err, ERROR_PROTOCOL, "the daemon's tensor \"%s\" is malformed",
                         tensor->name);
    if (!tensor->data.len)
        extents->slot = MAX(extents->slot, tensor->offset + bytes);
    extents->small_parts += round_up(tensor->data.len + strlen(tensor->name) + 1, TENSOR_ALIGNMENT);
    return 0;
}

static void *alloc_aligned(uint64_t size)
{
    return aligned_alloc(TENSOR_ALIGNMENT, round_up(MAX(size, 1), TENSOR_ALIGNMENT));
}

static void place_tensors(stoker_batch *batch, const Pb__Ready *ready, char *slot, int device)
{
    char *small = batch->small_parts;
    for (size_t i = 0; i < ready->n_tensors; i++) {
        const Pb__Tensor *wire = ready->tensors[i];
        stoker_tensor *tensor = &batch->tensors[batch->tensor_count++];
        size_t name_size = strlen(wire->name) + 1;
        *tensor = (stoker_tensor){
            .name = memcpy(small + wire->data.len, wire->name, name_size),
            .dtype = (stoker_dtype)wire->dtype,
            .ndim = wire->n_shape,
            .data = wire->data.len ? memcpy(small, wire->data.data, wire->data.len)
                                   : slot + wire->offset,
            .device = wire->data.len ? -1 : device,
        };
        for (size_t d = 0; d < wire->n_shape; d++)
            tensor->shape[d] = wire->shape[d];
        small += round_up(wire->data.len + name_size, TENSOR_ALIGNMENT);
    }
}

static int keep_on_host(stoker_batch *batch, uint64_t size, void **address, struct error *err)
{
    *address = batch->lease.host;
    if (batch->lease.spare > 0)
        return 0;
    if (!(batch->copy = alloc_aligned(size)))
        return error_set(err, ERROR_MEMORY, "out of memory for a batch of %.1f MiB", in_mib(size));
    *address = memcpy(batch->copy, batch->lease.host, size);
    lease_end(&batch->lease);
    return 0;
}

static int fill(stoker_batch *batch, const Pb__Ready *ready, struct gpu_port *gpu,
                struct error *err)
{
    struct extents extents = {0};
    for (size_t i = 0; i < ready->n_tensors; i++)
        if (measure(ready->tensors[i], batch->lease.size, &extents, err) < 0)
            return -1;
    if (!(batch->small_parts = alloc_aligned(extents.small_parts)))
        return error_no_memory(err);
    void *slot;
    if ((gpu ? gpu_port_borrow(gpu, &batch->lease, extents.slot, &batch->loan, &slot, err)
             : keep_on_host(batch, extents.slot, &slot, err)) < 0)
        return -1;
    place_tensors(batch, ready, slot, gpu ? gpu_port_ordinal(gpu) : -1);
    return 0;
}

int batch_from_ready(const Pb__Ready *ready, struct lease *lease, struct gpu_port *gpu,
                     stoker_batch **result, struct error *err)
{
    stoker_batch *batch = calloc(1, sizeof(*batch) + ready->n_tensors * sizeof(stoker_tensor));
    if (!batch) {
        lease_end(lease);
        return error_no_memory(err);
    }
    batch->users = 1;
    batch->lease = *lease;
    if (fill(batch, ready, gpu, err) < 0) {
        stoker_batch_unref(batch);
        return -1;
    }
    *result = batch;
    return 0;
}

stoker_batch *stoker_batch_ref(stoker_batch *batch)
{
    batch->users++;
    return batch;
}

void stoker_batch_unref(stoker_batch *batch)
{
    if (!batch || --batch->users > 0)
        return;
    lease_end(&batch->lease);
    gpu_loan_drop(batch->loan);
    free(batch->copy);
    free(batch->small_parts);
    free(batch);
}

size_t stoker_batch_tensor_count(const stoker_batch *batch)
{
    return batch->tensor_count;
}

const stoker_tensor *stoker_batch_tensor(const stoker_batch *batch, size_t index)
{
    return index < batch->tensor_count ? &batch->tensors[index] : NULL;
}

const stoker_tensor *stoker_batch_find(const stoker_batch *batch, const char *name)
{
    for (size_t i = 0; i < batch->tensor_count; i++)
        if (strcmp(batch->tensors[i].name, name) == 0)
            return &batch->tensors[i];
    return NULL;
}

const char *stoker_tensor_name(const stoker_tensor *tensor)
{
    return tensor->name;
}

stoker_dtype stoker_tensor_dtype(const stoker_tensor *tensor)
{
    return tensor->dtype;
}

size_t stoker_tensor_ndim(const stoker_tensor *tensor)
{
    return tensor->ndim;
}

const int64_t *stoker_tensor_shape(const stoker_tensor *tensor)
{
    return tensor->shape;
}

void *stoker_tensor_data(const stoker_tensor *tensor)
{
    return tensor->data;
}

int stoker_tensor_device(const stoker_tensor *tensor)
{
    return tensor->device;
}
