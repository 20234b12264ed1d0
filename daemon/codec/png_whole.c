#include "daemon/codec/png_whole.h"

#include <libdeflate.h>

#define MAX_WHOLE (16 * MIB) /* inflated or not */

/* Returns the size of the run of IDAT chunks, or 0 if one is cut. `joined` may be NULL. */
static size_t join_chunks(struct bytes pixels, uint8_t *joined)
{
    size_t size = 0;
    for (struct png_chunk chunk; png_next_chunk(&pixels, &chunk) && png_chunk_is(&chunk, "IDAT");) {
        if (chunk.data.size < chunk.length)
            return 0;
        if (joined && chunk.data.size > 0)
            memcpy(joined + size, chunk.data.data, chunk.data.size);
        size += chunk.data.size;
    }
    return size;
}

/* The data must fill the rows exactly, and match its checksum. */
static bool inflate_rows(struct bytes pixels, uint8_t *joined, uint8_t *rows, size_t size)
{
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool whole =
        inflater && libdeflate_zlib_decompress(inflater, joined, join_chunks(pixels, joined), rows,
                                               size, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return whole;
}

/* Each row begins with its filter. A row of zeros lies before the first. */
static bool paint_rows(const struct decoder *decoder, uint8_t *rows, size_t stride,
                       struct raster *raster)
{
    for (int y = 0; y < decoder->height; y++)
        if (rows[y * stride] >= ROW_FILTERS)
            return false;
    struct rect area = raster->area;
    int bits = raster->packing->bits, columns = area.x + area.width;
    unsigned step = divide_up(bits, 8);
    for (int y = 0; y < area.y + area.height; y++, rows += stride) {
        decoder->dsp->unfilter_row(rows[0], rows + 1, rows + 1 - stride,
                                   packed_size(columns, bits) / step, step);
        raster_put(raster, rows + 1, 0, y, columns, 1);
    }
    return true;
}

bool png_paint_whole(const struct decoder *decoder, struct bytes pixels, struct raster *raster)
{
    size_t stride = 1 + packed_size(decoder->width, raster->packing->bits);
    size_t size = stride * decoder->height, packed = join_chunks(pixels, NULL);
    if (packed == 0 || MAX(size, packed) > MAX_WHOLE)
        return false;
    struct error libpng_needs_less;
    struct arena_mark mark = decoder->arena->top;
    uint8_t *zeros = arena_alloc(decoder->arena, stride + size + packed, &libpng_needs_less);
    if (!zeros) {
        arena_take_wanted(decoder->arena);
        return false;
    }
    uint8_t *rows = (uint8_t *)memset(zeros, 0, stride) + stride;
    bool painted =
        inflate_rows(pixels, rows + size, rows, size) && paint_rows(decoder, rows, stride, raster);
    arena_rewind(decoder->arena, mark);
    return painted;
}
