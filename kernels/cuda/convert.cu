/* Upsampling and colour conversion, from the decoded MCUs to the crop. */
#include "kernels/cuda/common.h"

/* The chroma samples that one pixel is made of, counted from the corner of the MCUs. */
struct neighbours {
    int column, beside, near, far;
    int bias;
    bool across, down;
};

ANYWHERE struct neighbours find_neighbours(const struct gpu_jpeg *job, int x, int y)
{
    const struct jpeg_header *header = &job->header;
    int wide = header->luma_across - 1, tall = header->luma_down - 1;
    int left = 8 * job->mcus.x, top = 8 * job->mcus.y;
    bool repeats = wide && header->width <= 2 * JPEG_NARROW_CHROMA;
    int other_x = clamp_to(x % 2 ? x + 1 : x - 1, 0, header->width - 1);
    int other_y = clamp_to(y % 2 ? y + 1 : y - 1, 0, header->height - 1);
    return (struct neighbours){
        .column = (x >> wide) - left,
        .beside = other_x / 2 - left,
        .near = (y >> tall) - top,
        .far = (tall ? other_y / 2 : y) - top,
        .bias = !wide  ? 1 + y % 2
                : tall ? 8 - x % 2
                       : 4 + 4 * (x % 2),
        .across = wide && !repeats,
        .down = tall && !wide,
    };
}

ANYWHERE int upsample(const uint8_t *memory, const struct gpu_image *plane, struct neighbours at)
{
    int near = memory[place_of(plane, at.column, at.near, 0)];
    if (!at.across && !at.down)
        return near;
    int far = memory[place_of(plane, at.column, at.far, 0)];
    if (at.down)
        return jpeg_upsample_down(near, far, at.bias);
    int beside = jpeg_blend(memory[place_of(plane, at.beside, at.near, 0)],
                            memory[place_of(plane, at.beside, at.far, 0)]);
    return jpeg_upsample_across(jpeg_blend(near, far), beside, at.bias);
}

ANYWHERE void convert_pixel(uint8_t *memory, const struct gpu_jpeg *job, int column, int row)
{
    int x = job->crop.x + column, y = job->crop.y + row;
    struct neighbours at = find_neighbours(job, x, y);
    int luma = memory[place_of(&job->stored[0], x - 8 * job->header.luma_across * job->mcus.x,
                               y - 8 * job->header.luma_down * job->mcus.y, 0)];
    int cb = upsample(memory, &job->stored[1], at), cr = upsample(memory, &job->stored[2], at);
    uint8_t red = jpeg_red(luma, cr), green = jpeg_green(luma, cb, cr), blue = jpeg_blue(luma, cb);
    uint32_t place = place_of(&job->out, column, row, 0), plane = job->out.plane;
    if (job->color == GPU_GRAY) {
        memory[place] = luma_level(red, green, blue);
        return;
    }
    bool swapped = job->color == GPU_BGR;
    memory[place] = swapped ? blue : red;
    memory[place + plane] = green;
    memory[place + 2 * plane] = swapped ? red : blue;
}

KERNEL(convert, 4)(uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count)
{
    (void)slot;
    struct part part = find_part(memory, tasks, count);
    const struct gpu_jpeg *job = AT(const struct gpu_jpeg, memory, part.command);
    int tiles = jpeg_divide_up(job->crop.width, CONVERT_TILE);
    int left = part.number % tiles * CONVERT_TILE, top = part.number / tiles * CONVERT_TILE;
    int width = jpeg_min(job->crop.width - left, CONVERT_TILE);
    int bottom = jpeg_min(job->crop.height, top + CONVERT_TILE);
    FOR_PIXELS (x, y, width, top, bottom)
        convert_pixel(memory, job, left + x, y);
}
