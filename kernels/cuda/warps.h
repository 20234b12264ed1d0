/* The steps that move pixels: borders and shifts, and Pillow's and torchvision's warps. */
#pragma once

#include "kernels/cuda/common.h"

/* Copies a pixel, or writes the fill if it lies outside. */
ANYWHERE void take_pixel(uint8_t *memory, const struct gpu_step *step, int x, int y, int column,
                         int row)
{
    uint8_t rgb[3] = {step->fill[0], step->fill[1], step->fill[2]};
    if (column >= 0 && column < step->in.width && row >= 0 && row < step->in.height)
        get_pixel(memory, &step->in, column, row, rgb);
    set_pixel(memory, &step->out, x, y, rgb);
}

ANYWHERE void pad_pixels(uint8_t *memory, const struct gpu_step *step)
{
    FOR_PIXELS (x, y, step->out.width, 0, step->out.height)
        take_pixel(memory, step, x, y,
                   pad_source(x - step->pad.left, step->in.width, step->pad.mode),
                   pad_source(y - step->pad.top, step->in.height, step->pad.mode));
}

/* Neighbours as the arithmetic wants them: four bytes apart, with the cover as the second. */
#define NEAR_PITCH 16

ANYWHERE void gather(const uint8_t *memory, const struct gpu_step *step, int column, int row,
                     int channel, int side, uint8_t near[4 * NEAR_PITCH])
{
    const struct gpu_image *in = &step->in;
    UNROLL_LOOP
    for (int i = 0; i < side * side; i++) {
        int x = clamp_to(column + i % side, 0, in->width - 1);
        int y = clamp_to(row + i / side, 0, in->height - 1);
        bool black = side == 2 && warp_by_grid(step->warp.rule) &&
                     (x != column + i % side || y != row + i / side);
        uint8_t *quad = near + i / side * NEAR_PITCH + i % side * 4;
        quad[0] = black ? 0 : memory[place_of(in, x, y, channel)];
        quad[1] = !black;
    }
}

ANYWHERE uint8_t mix_near(const uint8_t *memory, const struct gpu_step *step, int column, int row,
                          int channel, double x, double y)
{
    uint8_t near[4 * NEAR_PITCH];
    if (step->warp.rule == WARP_BICUBIC) {
        gather(memory, step, column - 1, row - 1, channel, 4, near);
        return warp_bicubic(near + NEAR_PITCH + 4, NEAR_PITCH, x, y);
    }
    gather(memory, step, column, row, channel, 2, near);
    return warp_mix_linear(step->warp.rule, near, near + 1, NEAR_PITCH, x, y, step->warp.fades,
                           step->fill[channel]);
}

/* Makes pixel (x, y) from the point (across, down) of the input. */
ANYWHERE void sample_point(uint8_t *memory, const struct gpu_step *step, int x, int y,
                           double across, double down)
{
    enum warp_rule rule = step->warp.rule;
    double column, row;
    if (!warp_split(rule, step->in.width, &across, &column) ||
        !warp_split(rule, step->in.height, &down, &row))
        take_pixel(memory, step, x, y, -1, -1);
    else if (rule == WARP_NEAREST || rule == WARP_GRID_NEAREST)
        take_pixel(memory, step, x, y, (int)column, (int)row);
    else {
        KEEP_LOOP
        for (int c = 0; c < 3; c++)
            memory[place_of(&step->out, x, y, c)] =
                mix_near(memory, step, (int)column, (int)row, c, across, down);
    }
}

/* Each point is the sum of all steps before it, so a thread takes a whole row. */
ANYWHERE void warp_by_sums(uint8_t *memory, const struct gpu_step *step)
{
    const double *m = step->warp.projection.m;
    for (int y = (int)threadIdx.x; y < step->out.height; y += (int)blockDim.x) {
        double across = step->warp.steps.row_start[0], down = step->warp.steps.row_start[1];
        for (int above = 0; above < y; above++) {
            across += m[1];
            down += m[4];
        }
        for (int x = 0; x < step->out.width; x++) {
            double column, row, right = across, below = down;
            bool inside = warp_split(WARP_NEAREST, step->in.width, &right, &column) &&
                          warp_split(WARP_NEAREST, step->in.height, &below, &row);
            take_pixel(memory, step, x, y, inside ? (int)column : -1, inside ? (int)row : -1);
            across += m[0];
            down += m[3];
        }
    }
}

ANYWHERE void warp_pixels(uint8_t *memory, const struct gpu_step *step)
{
    const struct warp_steps *steps = &step->warp.steps;
    if (steps->stepping == STEPPING_DOUBLES) {
        warp_by_sums(memory, step);
        return;
    }
    FOR_PIXELS (x, y, step->out.width, 0, step->out.height) {
        if (steps->stepping == STEPPING_FIXED) {
            take_pixel(memory, step, x, y, (int32_t)warp_fixed_at(steps, 0, x, y) >> 16,
                       (int32_t)warp_fixed_at(steps, 1, x, y) >> 16);
        } else {
            double across = x + 0.5, down = y + 0.5;
            project_point(&step->warp.projection, &across, &down);
            sample_point(memory, step, x, y, across, down);
        }
    }
}
