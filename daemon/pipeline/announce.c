#include "daemon/pipeline/announce.h"

#include <stdio.h>

#define COLUMNS 3 /* labels, indices, valid */

struct bad_samples {
    Pb__BadSample items[MAX_BAD_SAMPLES];
    Pb__BadSample *pointers[MAX_BAD_SAMPLES];
};

struct tensor {
    Pb__Tensor message;
    int64_t shape[4];
};

static size_t list_bad_samples(struct bad_samples *list, const struct batch *batch)
{
    size_t count = 0;
    for (uint32_t i = 0; i < batch->work.count && count < MAX_BAD_SAMPLES; i++) {
        const struct outcome *outcome = &batch->outcomes[i];
        if (!outcome->bad_cause)
            continue;
        Pb__BadSample *item = list->pointers[count] = &list->items[count];
        pb__bad_sample__init(item);
        item->index = outcome->bad_index;
        item->cause = wire_text(outcome->bad_cause);
        count++;
    }
    return count;
}

/* NULL if the batch has no such image, or without memory. */
static char *describe_narrowing(const struct batch *batch)
{
    const struct source *source = batch->source;
    for (uint32_t i = 0; i < batch->work.count; i++) {
        char *text;
        if (batch->outcomes[i].narrowed &&
            asprintf(&text,
                     "%s has grey levels of more than 8 bits: Stoker keeps the highest 8 of it and "
                     "of any like it, where Pillow's convert(\"RGB\") clips them at 255",
                     listing_path(&source->listing, source->root.path, batch->indices[i]).text) >=
                0)
            return text;
    }
    return NULL;
}

static Pb__Tensor *begin_tensor(struct tensor *tensor, const char *name, Pb__Dtype dtype)
{
    pb__tensor__init(&tensor->message);
    tensor->message.name = (char *)name;
    tensor->message.dtype = dtype;
    tensor->message.shape = tensor->shape;
    return &tensor->message;
}

static Pb__Tensor *describe_images(struct tensor *tensor, const struct batch *batch, uint32_t i)
{
    const struct plan *plan = &batch->source->plan;
    struct size size = batch->outcomes[i].picture.size;
    Pb__Tensor *message = begin_tensor(tensor, "images", plan->dtype);
    if (!plan->ragged)
        tensor->shape[message->n_shape++] = batch->work.count;
    if (plan->store.layout == LAYOUT_NCHW)
        tensor->shape[message->n_shape++] = store_channels(&plan->store);
    tensor->shape[message->n_shape++] = size.height;
    tensor->shape[message->n_shape++] = size.width;
    if (plan->store.layout == LAYOUT_NHWC)
        tensor->shape[message->n_shape++] = store_channels(&plan->store);
    message->offset = batch->outcomes[i].offset;
    return message;
}

static Pb__Tensor *describe_column(struct tensor *tensor, const char *name, Pb__Dtype dtype,
                                   void *data, uint32_t count)
{
    Pb__Tensor *message = begin_tensor(tensor, name, dtype);
    tensor->shape[message->n_shape++] = count;
    message->data = (ProtobufCBinaryData){count * wire_dtype_size(dtype), data};
    return message;
}

int announce_batch(struct outbox *outbox, const struct batch *batch, const Pb__Ready *ready,
                   struct error *err)
{
    uint32_t count = batch->work.count, images = batch->source->plan.ragged ? count : 1;
    AUTO_FREE struct tensor *tensors = calloc(images + COLUMNS, sizeof(*tensors));
    AUTO_FREE Pb__Tensor **list = calloc(images + COLUMNS, sizeof(Pb__Tensor *));
    if (!tensors || !list)
        return error_no_memory(err);
    uint32_t n = 0;
    for (; n < images; n++)
        list[n] = describe_images(&tensors[n], batch, n);
    list[n] = describe_column(&tensors[n], "labels", PB__DTYPE__INT64, batch->labels, count);
    n++;
    list[n] = describe_column(&tensors[n], "indices", PB__DTYPE__INT64, batch->indices, count);
    n++;
    list[n] = describe_column(&tensors[n], "valid", PB__DTYPE__BOOL, batch->valid, count);

    struct bad_samples bad;
    Pb__Ready whole = *ready;
    whole.size = batch->memory->host.size;
    int fd = batch->source->gpu ? gpu_ring_take_slot(batch->source->gpu, batch->slot, &whole.size)
                                : take_fd(&batch->memory->unsent_fd);
    whole.samples = count;
    whole.n_tensors = images + COLUMNS;
    whole.tensors = list;
    whole.n_bad_samples = list_bad_samples(&bad, batch);
    whole.bad_samples = bad.pointers;

    AUTO_FREE char *narrowing = describe_narrowing(batch);
    Pb__Warning warning = PB__WARNING__INIT, *warnings[] = {&warning};
    warning.kind = PB__WARNING_KIND__WARNING_NARROWED;
    warning.text = wire_text(narrowing ?: "");
    whole.n_warnings = narrowing != NULL;
    whole.warnings = warnings;
    OUTBOX_SEND(outbox, ready, READY, &whole, fd);
    return 0;
}

void announce_failure(struct outbox *outbox, const struct batch *batch, uint64_t request)
{
    struct bad_samples bad;
    Pb__Failure failure = failure_from(&batch->error, request);
    failure.n_bad_samples = list_bad_samples(&bad, batch);
    failure.bad_samples = bad.pointers;
    OUTBOX_SEND(outbox, failure, FAILURE, &failure, -1);
}
