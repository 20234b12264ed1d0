/* Runs the steps that an image has drawn, one block for each image. So one launch serves any mix of
 * steps and sizes, and only a barrier lies between two steps. */
#include "kernels/color/hue.h"
#include "kernels/cuda/filters.h"
#include "kernels/cuda/tables.h"
#include "kernels/cuda/warps.h"

ANYWHERE uint8_t pick_level(const uint8_t rgb[3], int channel)
{
    return channel == 0 ? rgb[0] : channel == 1 ? rgb[1] : rgb[2];
}

ANYWHERE uint8_t change_level(const struct gpu_step *step, int x, int y, const uint8_t rgb[3],
                              int channel)
{
    float value;
    switch (step->kind) {
    case STEP_SATURATION:
        return blend_level(step->blend, (float)grey_level(step->tensor, rgb), rgb[channel]);
    case STEP_GRAYSCALE:
        return (uint8_t)grey_level(step->tensor, rgb);
    case STEP_CHANNELS:
        return pick_level(rgb, step->order[channel]);
    default:
        return patch_value(&step->patch, x, y, channel, &value) ? level_cast(value) : rgb[channel];
    }
}

ANYWHERE void change_pixels(uint8_t *memory, const struct gpu_step *step)
{
    const struct gpu_image in = step->in, out = step->out;
    FOR_PIXELS (x, y, in.width, 0, in.height) {
        uint8_t old[3], rgb[3];
        get_pixel(memory, &in, x, y, old);
        bool turns = step->kind == STEP_HUE || step->kind == STEP_TENSOR_HUE;
        UNROLL_LOOP
        for (int c = 0; c < 3; c++)
            rgb[c] = turns ? old[c] : change_level(step, x, y, old, c);
        if (step->kind == STEP_HUE)
            turn_hue(rgb, step->hue_steps);
        if (step->kind == STEP_TENSOR_HUE)
            turn_tensor_hue(rgb, step->turn);
        set_pixel(memory, &out, x, y, rgb);
    }
}

KERNEL(adjust, 2)(uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count)
{
    (void)slot;
    SHARED(struct adjusting, shared);
    for (uint32_t place = find_part(memory, tasks, count).command; place;) {
        const struct gpu_step *step = AT(const struct gpu_step, memory, place);
        if (step->kind <= STEP_EQUALIZE)
            map_levels(memory, step, shared);
        else if (step->kind <= STEP_ERASE)
            change_pixels(memory, step);
        else if (step->kind == STEP_BOX_BLUR)
            blur_by_boxes(memory, step);
        else if (step->kind == STEP_GAUSSIAN_BLUR)
            blur_by_weights(memory, step);
        else if (step->kind == STEP_SHARPNESS)
            sharpen(memory, step);
        else if (step->kind == STEP_PAD)
            pad_pixels(memory, step);
        else
            warp_pixels(memory, step);
        if ((place = step->next))
            __syncthreads();
    }
}
