#include "daemon/pipeline/announce.h"

#include <stdio.h>

#include "proto/frame.h"

#define COLUMNS 3                             /* labels, indices, valid */
#define MAX_READY_BYTES (FRAME_MAX_SIZE - 64) /* less its envelope and the slot's size */
#define MAX_SMALL_BYTES (FRAME_MAX_SIZE / 4 * 3)

struct bad_samples {
    Pb__BadSample items[MAX_BAD_SAMPLES];
    Pb__BadSample *pointers[MAX_BAD_SAMPLES];
};

struct tensor {
    Pb__Tensor message;
    int64_t shape[4];
    void *joined; /* a small output's data */
};

struct tensors {
    struct tensor *items;
    Pb__Tensor **pointers;
    size_t count;
    uint64_t small_bytes;
};

static size_t list_bad_samples(struct bad_samples *list, const struct batch *batch)
{
    size_t count = 0;
    for (uint32_t i = 0; i < batch->work.count && count < MAX_BAD_SAMPLES; i++) {
        const struct outcome *outcome = &batch->outcomes[i];
        if (!outcome->bad_cause)
            continue;
        list->items[count] = bad_sample_from(outcome->bad_index, outcome->bad_cause);
        list->pointers[count] = &list->items[count];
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

static char *describe_cpu_reason(const char *reason)
{
    char *text;
    return reason && asprintf(&text, "despite compute=\"gpu\", the CPU makes the batches: %s",
                              reason) >= 0
               ? text
               : NULL;
}

static void tensors_clear(struct tensors *tensors)
{
    for (size_t i = 0; i < tensors->count; i++)
        free(tensors->items[i].joined);
    free(tensors->items);
    free(tensors->pointers);
}

/* With `samples`, they are a first dimension before the shape. */
static struct tensor *add_tensor(struct tensors *tensors, const char *name, Pb__Dtype dtype,
                                 uint32_t samples, struct shape shape)
{
    struct tensor *tensor = &tensors->items[tensors->count];
    Pb__Tensor *message = tensors->pointers[tensors->count++] = &tensor->message;
    pb__tensor__init(message);
    message->name = (char *)name;
    message->dtype = dtype;
    message->shape = tensor->shape;
    if (samples)
        tensor->shape[message->n_shape++] = samples;
    for (int i = 0; i < shape.rank; i++)
        tensor->shape[message->n_shape++] = shape.sides[i];
    return tensor;
}

static int add_small(struct tensors *tensors, const struct batch *batch, unsigned k,
                     struct error *err)
{
    const struct output *output = &batch->source->plan.outputs.of[k];
    struct shape shape = batch->outcomes[0].pieces[k].shape;
    for (uint32_t i = 1; i < batch->work.count; i++)
        shape.sides[0] += batch->outcomes[i].pieces[k].shape.sides[0];
    if ((tensors->small_bytes += piece_bytes(output, &shape)) > MAX_SMALL_BYTES)
        return error_set(err, ERROR_ARGUMENT,
                         "with its %s, a batch has over %.0f MiB of values beside its images and "
                         "masks; use a smaller batch_size",
                         output->name, in_mib(MAX_SMALL_BYTES));
    struct tensor *tensor = add_tensor(tensors, output->name, output->dtype, 0, shape);
    ProtobufCBinaryData *data = &tensor->message.data;
    if (!(data->data = tensor->joined = malloc(piece_bytes(output, &shape) + 1)))
        return error_no_memory(err);
    for (uint32_t i = 0; i < batch->work.count; i++) {
        const struct piece *piece = &batch->outcomes[i].pieces[k];
        memcpy(data->data + data->len, piece->data, piece_bytes(output, &piece->shape));
        data->len += piece_bytes(output, &piece->shape);
    }
    return 0;
}

static int add_output(struct tensors *tensors, const struct batch *batch, unsigned k,
                      struct error *err)
{
    const struct output *output = &batch->source->plan.outputs.of[k];
    if (output->form == OUTPUT_SMALL)
        return add_small(tensors, batch, k, err);
    bool ragged = output->form == OUTPUT_RAGGED;
    for (uint32_t i = 0; i < (ragged ? batch->work.count : 1); i++) {
        const struct piece *piece = &batch->outcomes[i].pieces[k];
        add_tensor(tensors, output->name, output->dtype, ragged ? 0 : batch->work.count,
                   piece->shape)
            ->message.offset = piece->offset;
    }
    return 0;
}

static void add_column(struct tensors *tensors, const char *name, Pb__Dtype dtype, void *data,
                       uint32_t count)
{
    add_tensor(tensors, name, dtype, count, (struct shape){0})->message.data =
        (ProtobufCBinaryData){count * wire_dtype_size(dtype), data};
}

static int list_tensors(struct tensors *tensors, const struct batch *batch, struct error *err)
{
    const struct outputs *outputs = &batch->source->plan.outputs;
    uint32_t count = batch->work.count;
    size_t total = COLUMNS;
    for (unsigned k = 0; k < outputs->count; k++)
        total += outputs->of[k].form == OUTPUT_RAGGED ? count : 1;
    if (!(tensors->items = calloc(total, sizeof(*tensors->items))) ||
        !(tensors->pointers = calloc(total, sizeof(Pb__Tensor *))))
        return error_no_memory(err);
    for (unsigned k = 0; k < outputs->count; k++)
        if (add_output(tensors, batch, k, err) < 0)
            return -1;
    add_column(tensors, "labels", PB__DTYPE__INT64, batch->labels, count);
    add_column(tensors, "indices", PB__DTYPE__INT64, batch->indices, count);
    add_column(tensors, "valid", PB__DTYPE__BOOL, batch->valid, count);
    return 0;
}

static int send_ready(struct outbox *outbox, const struct batch *batch, Pb__Ready *ready,
                      struct error *err)
{
    if (pb__ready__get_packed_size(ready) > MAX_READY_BYTES)
        return error_set(err, ERROR_ARGUMENT,
                         "describing a batch's %zu tensors takes over %.0f MiB; use a smaller "
                         "batch_size",
                         ready->n_tensors, in_mib(FRAME_MAX_SIZE));
    ready->size = batch->memory->host.size;
    int fd = batch->source->gpu ? gpu_ring_take_slot(batch->source->gpu, batch->slot, &ready->size)
                                : take_fd(&batch->memory->unsent_fd);
    OUTBOX_SEND(outbox, ready, READY, ready, fd);
    return 0;
}

int announce_batch(struct outbox *outbox, const struct batch *batch, const Pb__Ready *ready,
                   const char *cpu_reason, struct error *err)
{
    __attribute__((cleanup(tensors_clear))) struct tensors tensors = {0};
    if (list_tensors(&tensors, batch, err) < 0)
        return -1;

    struct bad_samples bad;
    Pb__Ready whole = *ready;
    whole.samples = batch->work.count;
    whole.n_tensors = tensors.count;
    whole.tensors = tensors.pointers;
    whole.n_bad_samples = list_bad_samples(&bad, batch);
    whole.bad_samples = bad.pointers;

    AUTO_FREE char *narrowing = describe_narrowing(batch);
    AUTO_FREE char *on_cpu = describe_cpu_reason(cpu_reason);
    const char *texts[] = {[PB__WARNING_KIND__WARNING_NARROWED] = narrowing,
                           [PB__WARNING_KIND__WARNING_ON_CPU] = on_cpu};
    Pb__Warning warnings[COUNT_OF(texts)], *pointers[COUNT_OF(texts)];
    whole.warnings = pointers;
    for (size_t kind = 0; kind < COUNT_OF(texts); kind++) {
        pb__warning__init(&warnings[kind]);
        warnings[kind].kind = (Pb__WarningKind)kind;
        warnings[kind].text = wire_text(texts[kind] ?: "");
        if (texts[kind])
            pointers[whole.n_warnings++] = &warnings[kind];
    }
    return send_ready(outbox, batch, &whole, err);
}

void announce_failure(struct outbox *outbox, const struct batch *batch, uint64_t request)
{
    struct bad_samples bad;
    Pb__Failure failure = failure_from(&batch->error, request);
    failure.n_bad_samples = list_bad_samples(&bad, batch);
    failure.bad_samples = bad.pointers;
    OUTBOX_SEND(outbox, failure, FAILURE, &failure, -1);
}
