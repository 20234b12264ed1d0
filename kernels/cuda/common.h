/* What the kernels share: finding a block's command, and reading and writing pixels. */
#pragma once

#include "kernels/cuda/commands.h"
#include "kernels/cuda/language.h"
#include "kernels/noise/field.h"

#define WARP_LANES 32
#define ALL_LANES 0xffffffffU

#define AT(type, memory, place) ((type *)((memory) + (place)))

#ifdef __CUDACC__
#define UNROLL_LOOP _Pragma("unroll")
#define KEEP_LOOP _Pragma("unroll 1")
#else
#define UNROLL_LOOP
#define KEEP_LOOP
#endif

/* A command, and which of its blocks this is. */
struct part {
    uint32_t command;
    int number;
};

ANYWHERE struct part find_part(const uint8_t *memory, uint32_t tasks, uint32_t count)
{
    const struct gpu_task *task = AT(const struct gpu_task, memory, tasks);
    while (count > 1) {
        uint32_t half = count / 2;
        task += task[half].first_block <= blockIdx.x ? half : 0;
        count -= half;
    }
    return (struct part){task->command, (int)(blockIdx.x - task->first_block)};
}

ANYWHERE uint32_t place_of(const struct gpu_image *image, int x, int y, int channel)
{
    return image->origin + (uint32_t)x * image->step + (uint32_t)y * image->stride +
           (uint32_t)channel * image->plane;
}

ANYWHERE void get_pixel(const uint8_t *memory, const struct gpu_image *image, int x, int y,
                        uint8_t rgb[3])
{
    UNROLL_LOOP
    for (int c = 0; c < 3; c++)
        rgb[c] = memory[place_of(image, x, y, c)];
}

ANYWHERE void set_pixel(uint8_t *memory, const struct gpu_image *image, int x, int y,
                        const uint8_t rgb[3])
{
    UNROLL_LOOP
    for (int c = 0; c < 3; c++)
        memory[place_of(image, x, y, c)] = rgb[c];
}

ANYWHERE int clamp_to(int value, int least, int most)
{
    return jpeg_min(jpeg_max(value, least), most);
}

/* A warp takes a row at a time, from `top` to before `bottom`. */
#define FOR_PIXELS(x, y, width, top, bottom)                             \
    for (int(y) = (top) + (int)threadIdx.x / WARP_LANES; (y) < (bottom); \
         (y) += (int)blockDim.x / WARP_LANES)                            \
        for (int(x) = (int)threadIdx.x % WARP_LANES; (x) < (width); (x) += WARP_LANES)

/* One sample's tensor in the batch, with its steps in bytes. */
struct tensor {
    uint8_t *data;
    size_t plane, row;
    int pixel, size;
};

ANYWHERE struct tensor open_tensor(uint8_t *data, const struct gpu_store *store, int width,
                                   int height)
{
    int size = (int)pixel_size(store->type);
    bool planar = store->layout == LAYOUT_NCHW;
    int pixel = planar ? size : size * store->channels;
    size_t row = (size_t)pixel * width;
    return (struct tensor){data, planar ? row * height : (size_t)size, row, pixel, size};
}

ANYWHERE void put_element(const struct tensor *tensor, int x, int y, int channel, uint32_t bits)
{
    uint8_t *at = tensor->data + channel * tensor->plane + y * tensor->row + x * tensor->pixel;
    if (tensor->size == 2)
        *(uint16_t *)at = (uint16_t)bits;
    else if (tensor->size == 4)
        *(uint32_t *)at = bits;
    else
        *at = (uint8_t)bits;
}

/* False if the pixel lies outside the patch. */
ANYWHERE bool patch_value(const struct gpu_patch *patch, int x, int y, int channel, float *value)
{
    int i = (x - patch->x) * patch->right, j = (y - patch->y) * patch->down;
    if (i < 0 || i >= patch->width || j < 0 || j >= patch->height)
        return false;
    uint64_t element = patch->channels == 1 ? 0 : channel;
    if (patch->fill == FILL_CONSTANT) {
        *value = patch->constant[element];
        return true;
    }
    if (patch->fill == FILL_PER_VALUE)
        element = (element * patch->height + j) * patch->width + i;
    *value = noise_normal_at(patch->key, element);
    return true;
}
