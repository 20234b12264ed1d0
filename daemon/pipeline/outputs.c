#include "daemon/pipeline/outputs.h"

#include "daemon/system/huge_pages.h"

int outputs_add(struct outputs *outputs, struct output output, struct error *err)
{
    if (outputs->count == MAX_OUTPUTS)
        return error_set(err, ERROR_ARGUMENT, "a batch has at most %d kinds of tensor",
                         MAX_OUTPUTS);
    outputs->of[outputs->count] = output;
    return (int)outputs->count++;
}

bool outputs_fixed(const struct outputs *outputs)
{
    for (unsigned i = 0; i < outputs->count; i++)
        if (outputs->of[i].form != OUTPUT_SMALL && outputs->of[i].shape.rank == 0)
            return false;
    return true;
}

uint64_t piece_bytes(const struct output *output, const struct shape *shape)
{
    uint64_t bytes = wire_dtype_size(output->dtype);
    for (int i = 0; i < shape->rank; i++)
        bytes *= shape->sides[i];
    return shape->rank ? bytes : 0;
}

static uint64_t stride_of(const struct output *output)
{
    if (output->form == OUTPUT_SMALL)
        return 0;
    return round_up(piece_bytes(output, &output->shape),
                    output->form == OUTPUT_RAGGED ? TENSOR_ALIGNMENT : 1);
}

uint64_t outputs_bytes(const struct outputs *outputs, uint32_t count)
{
    uint64_t bytes = 0;
    for (unsigned i = 0; i < outputs->count; i++)
        bytes = round_up(bytes, TENSOR_ALIGNMENT) + count * stride_of(&outputs->of[i]);
    return outputs_fixed(outputs) ? bytes : 0;
}

void pieces_aim(const struct pieces *pieces, uint8_t *slot, uint32_t i, uint32_t count)
{
    uint64_t start = 0;
    for (unsigned k = 0; k < pieces->outputs->count; k++) {
        const struct output *output = &pieces->outputs->of[k];
        uint64_t offset = start + i * stride_of(output);
        if (output->form != OUTPUT_SMALL)
            pieces->of[k] = (struct piece){slot + offset, output->shape, offset, 0};
        start = round_up(start + count * stride_of(output), TENSOR_ALIGNMENT);
    }
}

void piece_free(struct piece *piece, struct allowance *allowance)
{
    if (!piece->owned)
        return;
    free(TAKE(piece->data));
    allowance_return(allowance, piece->owned);
    piece->owned = 0;
}

static int allocate(struct piece *piece, const struct output *output, struct allowance *allowance,
                    struct error *err)
{
    uint64_t bytes = MAX(piece_bytes(output, &piece->shape), 1);
    if (!allowance_try(allowance, bytes)) {
        struct ring_memory rings = allowance_look(allowance);
        return error_set(err, ERROR_MEMORY,
                         "with %.1f MiB of %s for this sample, its batch does not fit in the %.1f "
                         "MiB that %s for batches; resize the images, or %s",
                         in_mib(bytes), output->name, in_mib(rings.limit), rings.whose,
                         rings.remedy);
    }
    if (!(piece->data = malloc(bytes))) {
        allowance_return(allowance, bytes);
        return error_no_memory(err);
    }
    prefer_huge_pages(piece->data, bytes);
    piece->owned = bytes;
    return 0;
}

void *pieces_claim(const struct pieces *pieces, unsigned output, struct shape shape,
                   struct error *err)
{
    const struct output *kind = &pieces->outputs->of[output];
    struct piece *piece = &pieces->of[output];
    if (kind->shape.rank && memcmp(shape.sides, kind->shape.sides, sizeof(shape.sides)) != 0) {
        error_format(err, ERROR_DAEMON, 0, "its %s are not of the planned size, which is a bug",
                     kind->name);
        return NULL;
    }
    piece_free(piece, pieces->allowance);
    piece->shape = shape;
    return piece->data || allocate(piece, kind, pieces->allowance, err) == 0 ? piece->data : NULL;
}
