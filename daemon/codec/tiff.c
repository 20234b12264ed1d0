/* TIFF pixels. As in Pillow, libtiff reads the compressed ones, and the others are taken from where
 * the directory says that they lie, whatever it says of their size. */
#include <pthread.h>
#include <stdio.h>
#include <tiffio.h>

#include "daemon/codec/formats.h"
#include "daemon/codec/tiff_layout.h"

/* For a decompressor's tables and window. LZMA and Zstandard also keep a copy of a block. */
#define DECOMPRESSOR_BYTES MIB

struct tiff {
    struct tiff_layout layout;
    struct raster *raster;
    struct arena *arena;
    bool accept_truncated;
    uint8_t *row; /* one row of a block, with its samples together */

    /* The image is a grid of blocks: strips, or tiles. */
    uint64_t block_width, block_height;
    uint64_t stride; /* of one plane of a block */
    struct field offsets;

    TIFF *reader;
    uint64_t position;
    uint8_t *blocks; /* one for each plane */
};

/* libtiff's handlers are the process's, and some errors name no file. */
static _Thread_local char complaint[160];

static void on_error(const char *module, const char *format, va_list arguments)
{
    (void)module;
    if (!complaint[0])
        (void)vsnprintf(complaint, sizeof(complaint), format, arguments);
}

static void silence_libtiff(void)
{
    TIFFSetErrorHandler(on_error);
    TIFFSetWarningHandler(NULL);
}

static int report(struct error *err)
{
    return error_set(err, ERROR_SAMPLE, "cannot decode the TIFF: %s",
                     complaint[0] ? complaint : "its data is damaged");
}

static tmsize_t on_read(thandle_t handle, void *out, tmsize_t size)
{
    struct tiff *tiff = handle;
    struct bytes rest = bytes_from(tiff->layout.directory.file, tiff->position);
    struct bytes part = bytes_take(&rest, size);
    memcpy(out, part.data, part.size);
    tiff->position += part.size;
    return (tmsize_t)part.size;
}

static tmsize_t on_write(thandle_t handle, void *data, tmsize_t size)
{
    (void)handle, (void)data, (void)size;
    return -1;
}

static toff_t on_size(thandle_t handle)
{
    return ((struct tiff *)handle)->layout.directory.file.size;
}

static toff_t on_seek(thandle_t handle, toff_t offset, int whence)
{
    struct tiff *tiff = handle;
    uint64_t base = whence == SEEK_CUR ? tiff->position : whence == SEEK_END ? on_size(handle) : 0;
    return tiff->position = base + offset;
}

static int on_close(thandle_t handle)
{
    (void)handle;
    return 0;
}

static int on_map(thandle_t handle, void **data, toff_t *size)
{
    *data = (void *)((struct tiff *)handle)->layout.directory.file.data;
    *size = on_size(handle);
    return 1;
}

static void on_unmap(thandle_t handle, void *data, toff_t size)
{
    (void)handle, (void)data, (void)size;
}

static int open_tiff(struct decoder *decoder, struct error *err)
{
    struct tiff *tiff = decoder_new_state(decoder, sizeof(*tiff), err);
    return tiff ? tiff_read_layout(&tiff->layout, decoder, err) : -1;
}

static void close_tiff(struct decoder *decoder)
{
    struct tiff *tiff = decoder->state;
    if (tiff && tiff->reader)
        TIFFClose(tiff->reader);
}

static int set_blocks(struct tiff *tiff, uint64_t width, uint64_t height, struct error *err)
{
    const struct tiff_layout *layout = &tiff->layout;
    if (width == 0 || height == 0 || width > MAX_PIXELS || height > MAX_PIXELS / width)
        return error_set(err, ERROR_SAMPLE, "the TIFF's strips or tiles have an impossible size");
    tiff->block_width = width;
    tiff->block_height = height;
    tiff->stride = packed_size(width, layout->packing.bits / layout->planes);
    return 0;
}

static uint64_t count_blocks(const struct tiff *tiff)
{
    return divide_up(tiff->layout.width, tiff->block_width) *
           divide_up(tiff->layout.height, tiff->block_height);
}

static struct rect place_block(const struct tiff *tiff, uint64_t block)
{
    uint64_t across = divide_up(tiff->layout.width, tiff->block_width);
    uint64_t x = block % across * tiff->block_width, y = block / across * tiff->block_height;
    return (struct rect){(int)x, (int)y, (int)MIN(tiff->block_width, tiff->layout.width - x),
                         (int)MIN(tiff->block_height, tiff->layout.height - y)};
}

/* Gathers row `y` of the planes in tiff->row. Returns how many of them have that row. */
static int gather_row(struct tiff *tiff, const struct bytes *planes, int y, int width)
{
    const struct tiff_layout *layout = &tiff->layout;
    size_t size = packed_size(width, layout->packing.bits / layout->planes);
    size_t unit = layout->planes > 1 ? (size_t)layout->sample_bits / 8 : size;
    int found = 0;
    memset(tiff->row, 0, size * layout->planes);
    for (int plane = 0; plane < layout->planes; plane++) {
        struct bytes row = bytes_from(planes[plane], y * tiff->stride);
        for (size_t i = 0; i < size && row.size >= size; i += unit)
            memcpy(tiff->row + i * layout->planes + plane * unit, row.data + i, unit);
        found += row.size >= size;
    }
    if (layout->bits_reversed && !tiff->reader)
        TIFFReverseBits(tiff->row, (tmsize_t)size);
    return found;
}

static int put_block(struct tiff *tiff, const struct bytes *planes, struct rect place,
                     struct error *err)
{
    for (int y = 0; y < place.height; y++) {
        int found = gather_row(tiff, planes, y, place.width);
        if (found < tiff->layout.planes && !tiff->accept_truncated)
            return ends_at_row("TIFF", place.y + y, tiff->layout.height, err);
        if (found == 0)
            break;
        raster_put(tiff->raster, tiff->row, place.x, place.y + y, place.width, 1);
    }
    return 0;
}

static int find_plain_blocks(struct tiff *tiff, struct error *err)
{
    const struct tiff_layout *layout = &tiff->layout;
    uint64_t width = layout->width, height = tiff_value(layout, TIFFTAG_ROWSPERSTRIP, UINT32_MAX);
    tiff->offsets = directory_find(&layout->directory, TIFFTAG_STRIPOFFSETS);
    if (tiff->offsets.count == 0) {
        tiff->offsets = directory_find(&layout->directory, TIFFTAG_TILEOFFSETS);
        width = tiff_value(layout, TIFFTAG_TILEWIDTH, 0);
        height = tiff_value(layout, TIFFTAG_TILELENGTH, 0);
    }
    if (field_value(tiff->offsets, 0, UINT64_MAX) == UINT64_MAX || height == UINT64_MAX)
        return error_set(err, ERROR_SAMPLE, "the TIFF's directory does not locate its pixels");
    if (set_blocks(tiff, width, MIN(height, (uint64_t)layout->height), err) < 0)
        return -1;
    if (tiff->offsets.count > count_blocks(tiff) * layout->planes)
        return error_set(err, ERROR_SAMPLE, "the TIFF has more strips or tiles than fit in it");
    return 0;
}

/* A block that the directory leaves out stays blank. */
static int read_plain(struct tiff *tiff, struct error *err)
{
    const struct tiff_layout *layout = &tiff->layout;
    if (find_plain_blocks(tiff, err) < 0)
        return -1;
    if (layout->photometric != PHOTOMETRIC_MINISWHITE)
        raster_fill(tiff->raster, (uint8_t[2 * TIFF_MAX_SAMPLES]){0});
    uint64_t count = count_blocks(tiff);
    for (uint64_t block = 0; block < MIN(count, tiff->offsets.count); block++) {
        struct bytes planes[TIFF_MAX_SAMPLES] = {0};
        for (int plane = 0; plane < layout->planes; plane++)
            planes[plane] =
                bytes_from(layout->directory.file,
                           field_value(tiff->offsets, plane * count + block, UINT64_MAX));
        if (put_block(tiff, planes, place_block(tiff, block), err) < 0)
            return -1;
    }
    return 0;
}

static uint32_t long_field(TIFF *reader, uint32_t tag)
{
    uint32_t value = 0;
    TIFFGetFieldDefaulted(reader, tag, &value);
    return value;
}

/* libtiff copies every field's values, widened to at most 8 bytes each. It may also copy a block
 * before it decompresses it. */
static uint64_t directory_cost(const struct tiff_layout *layout)
{
    const struct directory *directory = &layout->directory;
    uint64_t blocks = directory_find(directory, TIFFTAG_STRIPOFFSETS).count +
                      directory_find(directory, TIFFTAG_TILEOFFSETS).count;
    return directory->file.size + 16 * blocks + DECOMPRESSOR_BYTES;
}

static int start_libtiff(struct tiff *tiff, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, silence_libtiff);
    complaint[0] = '\0';
    if (arena_charge(tiff->arena, directory_cost(&tiff->layout), err) < 0)
        return -1;
    TIFF *reader = tiff->reader = TIFFClientOpen("TIFF", "r", tiff, on_read, on_write, on_seek,
                                                 on_close, on_size, on_map, on_unmap);
    if (!reader)
        return report(err);
#ifdef TIFFTAG_DEFLATE_SUBCODEC
    /* libdeflate leaves a hole, without a word, in a strip that holds more rows than it should. */
    if (tiff->layout.compression == COMPRESSION_ADOBE_DEFLATE ||
        tiff->layout.compression == COMPRESSION_DEFLATE)
        TIFFSetField(reader, TIFFTAG_DEFLATE_SUBCODEC, DEFLATE_SUBCODEC_ZLIB);
#endif
    complaint[0] = '\0';
    uint64_t width = long_field(reader, TIFFTAG_IMAGEWIDTH);
    uint64_t height = long_field(reader, TIFFTAG_IMAGELENGTH);
    if (width != (uint64_t)tiff->layout.width || height != (uint64_t)tiff->layout.height)
        return error_set(err, ERROR_SAMPLE, "the TIFF's directory gives two sizes");
    if (TIFFIsTiled(reader))
        return set_blocks(tiff, long_field(reader, TIFFTAG_TILEWIDTH),
                          long_field(reader, TIFFTAG_TILELENGTH), err);
    return set_blocks(tiff, width, MIN(long_field(reader, TIFFTAG_ROWSPERSTRIP), height), err);
}

static int decompress_block(struct tiff *tiff, struct rect place, int plane, struct bytes *out,
                            struct error *err)
{
    TIFF *reader = tiff->reader;
    tmsize_t size = (tmsize_t)(tiff->stride * tiff->block_height);
    uint8_t *data = tiff->blocks + plane * size;
    memset(data, 0, size); /* some decompressors succeed without filling a damaged block */
    *out = (struct bytes){data, size};
    if (TIFFIsTiled(reader))
        size = TIFFReadEncodedTile(reader, TIFFComputeTile(reader, place.x, place.y, 0, plane),
                                   data, size);
    else
        size = TIFFReadEncodedStrip(reader, TIFFComputeStrip(reader, place.y, plane), data, size);
    return size < 0 ? report(err) : 0;
}

static int read_compressed(struct tiff *tiff, struct error *err)
{
    TIFF *reader = tiff->reader;
    uint64_t size = tiff->stride * tiff->block_height;
    if ((TIFFIsTiled(reader) ? TIFFTileSize64(reader) : TIFFStripSize64(reader)) != size)
        return error_set(err, ERROR_SAMPLE, "the TIFF's directory contradicts itself");
    if (arena_charge(tiff->arena, 2 * size, err) < 0 ||
        !(tiff->blocks = arena_alloc(tiff->arena, size * tiff->layout.planes, err)))
        return -1;
    for (uint64_t block = 0; block < count_blocks(tiff); block++) {
        struct bytes planes[TIFF_MAX_SAMPLES] = {0};
        struct rect place = place_block(tiff, block);
        for (int plane = 0; plane < tiff->layout.planes; plane++)
            if (decompress_block(tiff, place, plane, &planes[plane], err) < 0)
                return -1;
        if (put_block(tiff, planes, place, err) < 0)
            return -1;
    }
    return 0;
}

/* libtiff itself spreads the chroma of YCbCr and converts it, a row of blocks at a time. */
static int read_converted(struct tiff *tiff, struct error *err)
{
    struct tiff_layout *layout = &tiff->layout;
    int rows = (int)MIN(tiff->block_height, (uint64_t)layout->height), result = 0;
    size_t stride = sizeof(uint32_t) * layout->width;
    uint32_t *pixels = arena_alloc(tiff->arena, stride * rows, err);
    if (!pixels || arena_charge(tiff->arena, 9 * tiff->block_width * tiff->block_height, err) < 0)
        return -1;
    bool big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;
    layout->packing.bits = 32;
    for (int c = 0; c < 3; c++)
        layout->packing.at[c] = (uint8_t)(big_endian ? 3 - c : c);
    TIFFRGBAImage image;
    char message[1024];
    if (!TIFFRGBAImageBegin(&image, tiff->reader, 0, message))
        return error_set(err, ERROR_SAMPLE, "cannot decode the TIFF: %s", message);
    image.orientation = image.req_orientation = ORIENTATION_TOPLEFT;
    for (int y = 0; y < layout->height && result == 0; y += rows) {
        struct rect place = {0, y, layout->width, MIN(rows, layout->height - y)};
        image.row_offset = y;
        memset(pixels, 0, stride * rows);
        if (!TIFFRGBAImageGet(&image, pixels, place.width, place.height))
            result = report(err);
        raster_put_rows(tiff->raster, (struct bytes){(uint8_t *)pixels, stride * rows}, stride,
                        place, false);
    }
    TIFFRGBAImageEnd(&image);
    return result;
}

static int read_with_libtiff(struct tiff *tiff, struct error *err)
{
    struct tiff_layout *layout = &tiff->layout;
    if (start_libtiff(tiff, err) < 0)
        return -1;
    if (layout->packing.model != MODEL_YCBCR)
        return read_compressed(tiff, err);
    layout->packing.model = MODEL_RGB;
    if (layout->compression != COMPRESSION_JPEG || layout->planes > 1)
        return read_converted(tiff, err);
    TIFFSetField(tiff->reader, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    return read_compressed(tiff, err);
}

static int paint_tiff(struct decoder *decoder, struct raster *raster, struct error *err)
{
    struct tiff *tiff = decoder->state;
    const struct tiff_layout *layout = &tiff->layout;
    tiff->raster = raster;
    tiff->arena = decoder->arena;
    tiff->accept_truncated = decoder->options.accept_truncated;
    tiff->row = arena_alloc(tiff->arena, packed_size(layout->width, layout->packing.bits), err);
    if (!tiff->row)
        return -1;
    bool plain = layout->compression == COMPRESSION_NONE;
    return plain ? read_plain(tiff, err) : read_with_libtiff(tiff, err);
}

const struct codec tiff_codec = {.open = open_tiff, .paint = paint_tiff, .close = close_tiff};
