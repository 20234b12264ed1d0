/* Normalise, erase, mix and store: from an image's levels to its place in the batch. */
#include "kernels/cuda/common.h"
#include "kernels/element.h"

ANYWHERE bool find_erased(const uint8_t *memory, const struct gpu_finish *job, int x, int y,
                          int channel, float *value)
{
    const struct gpu_patch *patches = AT(const struct gpu_patch, memory, job->patches);
    for (uint32_t i = job->patch_count; i-- > 0;)
        if (patch_value(&patches[i], x, y, channel, value))
            return true;
    return false;
}

ANYWHERE float value_at(const uint8_t *memory, const struct gpu_finish *job,
                        const struct gpu_store *store, int x, int y, int channel)
{
    float value;
    return find_erased(memory, job, x, y, channel, &value)
               ? value
               : store->values[channel][memory[place_of(&job->in, x, y, channel)]];
}

ANYWHERE uint32_t element_at(const uint8_t *memory, const struct gpu_finish *job,
                             const struct gpu_store *store, int x, int y, int channel)
{
    const struct gpu_finish *partner = AT(const struct gpu_finish, memory, job->partner);
    const struct rect *box = &job->mix.box;
    float value;
    if (job->mix.kind == MIX_WEIGHTED) {
        value = value_blended(value_at(memory, job, store, x, y, channel),
                              value_at(memory, partner, store, x, y, channel), job->mix.weights);
        return element_of(store->type, value);
    }
    if (job->mix.kind == MIX_BOX && x >= box->x && x < box->x + box->width && y >= box->y &&
        y < box->y + box->height)
        job = partner;
    return find_erased(memory, job, x, y, channel, &value)
               ? element_of(store->type, value)
               : store->bits[channel][memory[place_of(&job->in, x, y, channel)]];
}

KERNEL(finish, 4)(uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count)
{
    struct part part = find_part(memory, tasks, count);
    const struct gpu_finish *job = AT(const struct gpu_finish, memory, part.command);
    const struct gpu_store *store = AT(const struct gpu_store, memory, job->output.store);
    int width = job->in.width, height = job->in.height, top = part.number * FINISH_ROWS;
    struct tensor tensor = open_tensor(slot + job->output.offset, store, width, height);
    FOR_PIXELS (x, y, width, top, jpeg_min(top + FINISH_ROWS, height))
        for (int c = 0; c < store->channels; c++)
            put_element(&tensor, x, y, c, element_at(memory, job, store, x, y, c));
}
