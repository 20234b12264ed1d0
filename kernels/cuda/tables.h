/* The steps that map each channel through a table, which some first work out from the image. */
#pragma once

#include "kernels/cuda/common.h"

struct adjusting {
    uint32_t counts[3][256];
    uint32_t sum; /* of the grey levels */
    uint8_t tables[3][256];
};

#define FOR_ENTRIES(i) for (int(i) = (int)threadIdx.x; (i) < 3 * 256; (i) += (int)blockDim.x)

ANYWHERE int grey_level(bool tensor, const uint8_t rgb[3])
{
    return tensor ? tensor_luma_level(rgb[0], rgb[1], rgb[2]) : luma_level(rgb[0], rgb[1], rgb[2]);
}

ANYWHERE void measure(const uint8_t *memory, const struct gpu_step *step, struct adjusting *shared)
{
    const struct gpu_image in = step->in;
    bool summing = step->kind == STEP_CONTRAST;
    uint32_t sum = 0;
    FOR_PIXELS (x, y, in.width, 0, in.height) {
        uint8_t rgb[3];
        get_pixel(memory, &in, x, y, rgb);
        if (summing)
            sum += step->gray ? rgb[0] : grey_level(step->tensor, rgb);
        UNROLL_LOOP
        for (int c = 0; c < 3; c++)
            if (!summing)
                atomicAdd(&shared->counts[c][rgb[c]], 1);
    }
    if (!summing)
        return;
    for (int distance = WARP_LANES / 2; distance > 0; distance /= 2)
        sum += __shfl_down_sync(ALL_LANES, sum, distance);
    if (threadIdx.x % WARP_LANES == 0)
        atomicAdd(&shared->sum, sum);
}

ANYWHERE uint8_t stretched(const uint32_t counts[256], int level, bool tensor)
{
    int least = 0, most = 255;
    while (least < 255 && !counts[least])
        least++;
    while (most > 0 && !counts[most])
        most--;
    return stretches(least, most) ? stretch_level(level, least, most, tensor) : (uint8_t)level;
}

ANYWHERE uint8_t equalized(const uint32_t counts[256], int level, size_t area)
{
    uint32_t step = equalize_step(counts, area), below = 0;
    for (int darker = 0; darker < level; darker++)
        below += counts[darker];
    return step ? equalize_level(below, step) : (uint8_t)level;
}

ANYWHERE uint8_t table_entry(const uint8_t *memory, const struct gpu_step *step,
                             const struct adjusting *shared, int channel, int level)
{
    size_t area = (size_t)step->in.width * step->in.height;
    switch (step->kind) {
    case STEP_BRIGHTNESS:
        return blend_level(step->blend, 0, (float)level);
    case STEP_CONTRAST:
        return blend_level(step->blend, contrast_base(shared->sum, area, step->tensor),
                           (float)level);
    case STEP_FOLD:
        return fold_level((uint8_t)level, step->fold.threshold, step->fold.mask);
    case STEP_AUTOCONTRAST:
        return stretched(shared->counts[channel], level, step->tensor);
    case STEP_EQUALIZE:
        return equalized(shared->counts[channel], level, area);
    default:
        return memory[step->tables.first + channel * step->tables.pitch + level];
    }
}

ANYWHERE void map_levels(uint8_t *memory, const struct gpu_step *step, struct adjusting *shared)
{
    if (step->kind == STEP_CONTRAST || step->kind >= STEP_AUTOCONTRAST) {
        FOR_ENTRIES (i)
            shared->counts[i / 256][i % 256] = 0;
        if (threadIdx.x == 0)
            shared->sum = 0;
        __syncthreads();
        measure(memory, step, shared);
        __syncthreads();
    }
    FOR_ENTRIES (i)
        shared->tables[i / 256][i % 256] = table_entry(memory, step, shared, i / 256, i % 256);
    __syncthreads();
    const struct gpu_image in = step->in, out = step->out;
    FOR_PIXELS (x, y, in.width, 0, in.height) {
        uint8_t rgb[3];
        get_pixel(memory, &in, x, y, rgb);
        UNROLL_LOOP
        for (int c = 0; c < 3; c++)
            rgb[c] = shared->tables[c][rgb[c]];
        set_pixel(memory, &out, x, y, rgb);
    }
}
