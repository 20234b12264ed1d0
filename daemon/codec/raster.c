#include "daemon/codec/raster.h"

#include <inttypes.h>

void *decoder_new_state(struct decoder *decoder, size_t size, struct error *err)
{
    if ((decoder->state = arena_alloc(decoder->arena, size, err)))
        memset(decoder->state, 0, size);
    return decoder->state;
}

int decoder_set_size(struct decoder *decoder, uint64_t width, uint64_t height, struct error *err)
{
    if (width == 0 || height == 0)
        return error_set(err, ERROR_SAMPLE, "an image of %" PRIu64 " x %" PRIu64 " has no pixels",
                         width, height);
    if (width > MAX_SIDE || height > MAX_SIDE)
        return error_set(err, ERROR_SAMPLE,
                         "%" PRIu64 " x %" PRIu64 " pixels is over the limit of %d for a side",
                         width, height, MAX_SIDE);
    if (width * height > MAX_PIXELS)
        return error_set(err, ERROR_SAMPLE,
                         "%" PRIu64 " x %" PRIu64 " pixels is over the limit of %d", width, height,
                         MAX_PIXELS);
    decoder->width = (int)width;
    decoder->height = (int)height;
    return 0;
}

int planes_alloc(struct planes *planes, struct arena *arena, int width, int height, int channels,
                 struct error *err)
{
    size_t size = (size_t)width * height;
    uint8_t *data = arena_alloc(arena, size * channels, err);
    if (!data)
        return -1;
    *planes = (struct planes){{data, data, data}, width, width, height, channels};
    for (int c = 1; c < channels; c++)
        planes->data[c] += c * size;
    return 0;
}

int raster_init(struct raster *raster, struct arena *arena, const struct packing *packing,
                struct rect area, struct error *err)
{
    *raster = (struct raster){.packing = packing, .area = area};
    int channels = packing_channels(packing);
    if (planes_alloc(&raster->planes, arena, area.width, area.height, channels, err) < 0)
        return -1;
    memset(raster->planes.data[0], 0, (size_t)area.width * area.height * channels);
    return 0;
}

static void unpack_pixel(const struct raster *raster, const uint8_t *row, int x, uint8_t rgb[3])
{
    unpack_row(raster->packing, row, x, 1, (uint8_t *[]){rgb, rgb + 1, rgb + 2},
               raster->planes.channels);
}

void raster_fill(struct raster *raster, const uint8_t *pixel)
{
    uint8_t rgb[3];
    unpack_pixel(raster, pixel, 0, rgb);
    for (int c = 0; c < raster->planes.channels; c++)
        memset(raster->planes.data[c], rgb[c], (size_t)raster->area.width * raster->area.height);
}

static void put_spaced(const struct raster *raster, const uint8_t *row, int first, int count,
                       uint8_t *const out[3], size_t step)
{
    uint8_t part[3][256];
    for (int done = 0; done < count; done += 256) {
        int size = MIN(count - done, 256);
        unpack_row(raster->packing, row, first + done, size,
                   (uint8_t *[]){part[0], part[1], part[2]}, raster->planes.channels);
        for (int c = 0; c < raster->planes.channels; c++)
            for (int i = 0; i < size; i++)
                out[c][(done + i) * step] = part[c][i];
    }
}

void raster_put(struct raster *raster, const uint8_t *row, int x, int y, int count, int step)
{
    const struct planes *planes = &raster->planes;
    x -= raster->area.x;
    y -= raster->area.y;
    if (y < 0 || y >= planes->height || x >= planes->width)
        return;
    int first = x < 0 ? (int)divide_up(-x, step) : 0;
    count = MIN(count, (int)divide_up(planes->width - x, step)) - first;
    if (count <= 0)
        return;
    ptrdiff_t offset = y * planes->stride + x + (ptrdiff_t)first * step;
    uint8_t *out[3] = {planes->data[0] + offset, planes->data[1] + offset,
                       planes->data[2] + offset};
    if (step == 1)
        unpack_row(raster->packing, row, first, count, out, planes->channels);
    else
        put_spaced(raster, row, first, count, out, step);
}

int raster_put_rows(struct raster *raster, struct bytes data, uint64_t stride, struct rect place,
                    bool bottom_up)
{
    uint64_t size = packed_size(place.width, raster->packing->bits);
    int rows = (int)MIN(whole_rows(data.size, size, stride), (uint64_t)place.height);
    for (int i = 0; i < rows; i++)
        raster_put(raster, data.data + i * stride, place.x,
                   place.y + (bottom_up ? place.height - 1 - i : i), place.width, 1);
    return rows;
}

int ends_in_header(const char *format, struct error *err)
{
    return error_set(err, ERROR_SAMPLE, "%s data ends early (in the header)", format);
}

int ends_at_row(const char *format, uint64_t row, int height, struct error *err)
{
    return error_set(err, ERROR_SAMPLE, "%s data ends early (row %" PRIu64 " of %d)", format, row,
                     height);
}
