/* The steps that make a pixel of its neighbours: the two blurs, and sharpness. */
#pragma once

#include "kernels/cuda/common.h"

ANYWHERE void box_pass(uint8_t *memory, struct box_filter box, const struct gpu_image in,
                       const struct gpu_image out, bool across)
{
    int last = (across ? in.width : in.height) - 1, pitch = across ? in.step : in.stride;
    FOR_PIXELS (x, y, in.width, 0, in.height) {
        int middle = across ? x : y;
        uint32_t line = place_of(&in, across ? 0 : x, across ? y : 0, 0);
        uint32_t inner[3] = {0, 0, 0}, outer[3] = {0, 0, 0};
        for (int k = -box.radius - 1; k <= box.radius + 1; k++) {
            uint32_t place = line + (uint32_t)clamp_to(middle + k, 0, last) * pitch;
            bool inside = k >= -box.radius && k <= box.radius;
            UNROLL_LOOP
            for (int c = 0; c < 3; c++) {
                uint32_t level = memory[place + c * in.plane];
                inner[c] += inside ? level : 0;
                outer[c] += inside ? 0 : level;
            }
        }
        UNROLL_LOOP
        for (int c = 0; c < 3; c++)
            memory[place_of(&out, x, y, c)] = box_level(box, inner[c], outer[c]);
    }
}

ANYWHERE void blur_by_boxes(uint8_t *memory, const struct gpu_step *step)
{
    int width = step->in.width, height = step->in.height;
    const struct gpu_image spare = {step->spare, 1, width, width * height, width, height};
    for (int pass = 0; pass < 2 * BOX_PASSES; pass++) {
        if (pass > 0)
            __syncthreads();
        box_pass(memory, step->box,
                 pass % 2 ? spare
                 : pass   ? step->out
                          : step->in,
                 pass % 2 ? step->out : spare, pass < BOX_PASSES);
    }
}

ANYWHERE void gaussian_down(uint8_t *memory, const struct gpu_step *step, int channel)
{
    const struct gpu_image in = step->in;
    const float *weights = AT(const float, memory, step->gaussian[1].weights);
    FOR_PIXELS (x, y, in.width, 0, in.height) {
        float sum = weights[0] * (float)memory[place_of(&in, x, y, channel)];
        for (int k = 1; k <= step->gaussian[1].radius; k++)
            sum = gaussian_add(
                sum, weights[k],
                memory[place_of(&in, x, pad_source(y - k, in.height, PAD_REFLECT), channel)],
                memory[place_of(&in, x, pad_source(y + k, in.height, PAD_REFLECT), channel)]);
        AT(float, memory, step->spare)[y * in.width + x] = sum;
    }
}

ANYWHERE void gaussian_across(uint8_t *memory, const struct gpu_step *step, int channel)
{
    const struct gpu_image out = step->out;
    const float *weights = AT(const float, memory, step->gaussian[0].weights);
    FOR_PIXELS (x, y, out.width, 0, out.height) {
        const float *row = AT(const float, memory, step->spare) + y * out.width;
        float sum = weights[0] * row[x];
        for (int k = 1; k <= step->gaussian[0].radius; k++)
            sum = gaussian_add(sum, weights[k], row[pad_source(x - k, out.width, PAD_REFLECT)],
                               row[pad_source(x + k, out.width, PAD_REFLECT)]);
        memory[place_of(&out, x, y, channel)] = (uint8_t)rintf(sum);
    }
}

/* A channel at a time, so that the floats take little room. */
ANYWHERE void blur_by_weights(uint8_t *memory, const struct gpu_step *step)
{
    for (int pass = 0; pass < 2 * 3; pass++) {
        if (pass > 0)
            __syncthreads();
        if (pass % 2)
            gaussian_across(memory, step, pass / 2);
        else
            gaussian_down(memory, step, pass / 2);
    }
}

/* The outermost pixels are not smoothed. */
ANYWHERE void sharpen(uint8_t *memory, const struct gpu_step *step)
{
    const struct gpu_image in = step->in, out = step->out;
    FOR_PIXELS (x, y, in.width, 0, in.height) {
        bool edge = x == 0 || y == 0 || x == in.width - 1 || y == in.height - 1;
        for (int c = 0; c < 3; c++) {
            int level = memory[place_of(&in, x, y, c)], square = 0;
            UNROLL_LOOP
            for (int i = 0; i < 9; i++)
                square += edge ? 0 : memory[place_of(&in, x + i % 3 - 1, y + i / 3 - 1, c)];
            int base = edge ? level : smooth_level(square, level);
            memory[place_of(&out, x, y, c)] = blend_level(step->blend, (float)base, (float)level);
        }
    }
}
