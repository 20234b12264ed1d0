/* PNG pixels. What png_whole.h leaves goes through libpng, which is shown only a plain header and
 * the pixel data. */
#include <png.h>
#include <stdio.h>

#include "daemon/codec/formats.h"
#include "daemon/codec/png_whole.h"

/* Pillow stops at the last row, so what it sees of the data's end depends on its reads' size. */
#define PIECE_SIZE (64 * KIB)

enum {
    AT_DEPTH = 8,
    AT_COLOR_TYPE,
    AT_COMPRESSION,
    AT_FILTER,
    AT_INTERLACE
};

struct png {
    struct png_outline outline;
    struct packing packing;
    int width, height;
    struct raster *raster;
    struct arena *arena;
    struct error *err;
    png_structp reader;
    png_infop info;
    struct bytes rest;        /* the chunks that have not been looked at */
    uint64_t rows, row_count; /* over all passes */
    uint64_t inflated;        /* the size of those rows */
    bool starved;
    char complaint[128];
};

static int choose_packing(struct png *png, struct error *err)
{
    static const uint8_t samples_by_type[] = {1, 0, 3, 1, 2, 0, 4};
    const uint8_t *header = png->outline.header;
    int depth = header[AT_DEPTH], type = header[AT_COLOR_TYPE];
    int samples = (size_t)type < COUNT_OF(samples_by_type) ? samples_by_type[type] : 0;
    bool indexed = type == PNG_COLOR_TYPE_PALETTE, small = depth == 1 || depth == 2 || depth == 4;
    if (!samples || !(depth == 8 || (depth == 16 && !indexed) || (small && samples == 1)) ||
        header[AT_FILTER] != 0)
        return error_set(err, ERROR_SAMPLE,
                         "cannot decode a PNG of %d bits, colour type %d and filter method %d",
                         depth, type, header[AT_FILTER]);
    png->packing = (struct packing){.model = samples < 3 ? MODEL_INDEXED : MODEL_RGB,
                                    .bits = depth * samples,
                                    .at = {0, depth / 8, 2 * depth / 8}};
    struct bytes palette = png->outline.palette;
    if (!indexed)
        packing_set_ramp(&png->packing, MIN(depth, 8), false);
    else if (palette.size / 3 > 256)
        return error_set(err, ERROR_SAMPLE, "the PNG's palette has over 256 colours");
    for (size_t i = 0; indexed && i < palette.size / 3 * 3; i++)
        png->packing.palette[i % 3][i / 3] = palette.data[i];
    return 0;
}

static int open_png(struct decoder *decoder, struct error *err)
{
    struct png *png = decoder_new_state(decoder, sizeof(*png), err);
    if (!png || png_outline(&png->outline, decoder, err) < 0 || choose_packing(png, err) < 0)
        return -1;
    const uint8_t *header = png->outline.header;
    if (decoder_set_size(decoder, load_be(header, 4), load_be(header + 4, 4), err) < 0)
        return -1;
    png->width = decoder->width;
    png->height = decoder->height;
    png->row_count = header[AT_INTERLACE] ? 0 : png->height;
    for (int pass = 0; header[AT_INTERLACE] && pass < PNG_INTERLACE_ADAM7_PASSES; pass++)
        png->row_count += PNG_PASS_COLS(png->width, pass) ? PNG_PASS_ROWS(png->height, pass) : 0;
    decoder->packing = &png->packing;
    decoder->orientation = png->outline.orientation;
    decoder->narrowed = header[AT_DEPTH] == 16 && header[AT_COLOR_TYPE] == PNG_COLOR_TYPE_GRAY;
    return 0;
}

static void on_error(png_structp reader, const char *message)
{
    struct png *png = png_get_error_ptr(reader);
    (void)snprintf(png->complaint, sizeof(png->complaint), "%s", message);
    png_longjmp(reader, 1);
}

static void on_warning(png_structp reader, const char *message)
{
    (void)reader, (void)message;
}

static void *on_alloc(png_structp reader, png_alloc_size_t size)
{
    struct png *png = png_get_mem_ptr(reader);
    void *data = arena_alloc(png->arena, size, png->err);
    png->starved |= !data;
    return data;
}

static void on_free(png_structp reader, void *data)
{
    (void)reader, (void)data;
}

static void on_info(png_structp reader, png_infop info)
{
    png_read_update_info(reader, info);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libpng gives the type */
static void on_row(png_structp reader, png_bytep row, png_uint_32 number, int pass)
{
    struct png *png = png_get_progressive_ptr(reader);
    bool interlaced = png->outline.header[AT_INTERLACE];
    int count = interlaced ? PNG_PASS_COLS(png->width, pass) : png->width;
    if (interlaced)
        raster_put(png->raster, row, PNG_PASS_START_COL(pass),
                   (int)PNG_ROW_FROM_PASS_ROW(number, pass), count, PNG_PASS_COL_OFFSET(pass));
    else
        raster_put(png->raster, row, 0, (int)number, count, 1);
    png->inflated += 1 + packed_size(count, png->packing.bits);
    if (++png->rows == png->row_count)
        png_longjmp(reader, 1);
}

static void feed(struct png *png, const void *data, size_t size)
{
    png_process_data(png->reader, png->info, (png_bytep)data, size);
}

static void feed_chunk(struct png *png, const char *name, struct bytes data)
{
    uint8_t head[8];
    png_save_uint_32(head, (png_uint_32)data.size);
    memcpy(head + 4, name, 4);
    feed(png, head, sizeof(head));
    feed(png, data.data, data.size);
    feed(png, (uint8_t[4]){0}, 4);
}

static void feed_all(struct png *png)
{
    uint8_t header[PNG_HEADER_SIZE];
    memcpy(header, png->outline.header, sizeof(header));
    if (header[AT_COLOR_TYPE] == PNG_COLOR_TYPE_PALETTE)
        header[AT_COLOR_TYPE] = PNG_COLOR_TYPE_GRAY;
    header[AT_COMPRESSION] = 0;
    header[AT_INTERLACE] = header[AT_INTERLACE] != 0;

    png_set_crc_action(png->reader, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);
    png_set_benign_errors(png->reader, 0);
    png_set_option(png->reader, PNG_MAXIMUM_INFLATE_WINDOW, PNG_OPTION_ON);
    png_set_progressive_read_fn(png->reader, png, on_info, on_row, NULL);
    feed(png, "\x89PNG\r\n\x1a\n", 8);
    feed_chunk(png, "IHDR", (struct bytes){header, sizeof(header)});
    for (struct png_chunk chunk;
         png_next_chunk(&png->rest, &chunk) && png_chunk_is(&chunk, "IDAT");)
        while (chunk.data.size > 0)
            feed_chunk(png, "IDAT", bytes_take(&chunk.data, PIECE_SIZE));
}

/* libpng's errors land here, and so does the last row. */
static void guarded_feed(struct png *png)
{
    if (!setjmp(png_jmpbuf(png->reader)))
        feed_all(png);
}

/* Data that ends in good order with the last byte of a row leaves the rest blank, as in Pillow. */
static int explain_missing_rows(struct png *png, struct error *err)
{
    struct inflation data;
    uint64_t limit = png->inflated + 1 + packed_size(png->width, png->packing.bits);
    if (png_measure(&data, png->outline.pixels, limit, png->arena, err) < 0)
        return -1;
    if (data.ended && data.size == png->inflated && data.last_part > 0)
        return 0;
    uint64_t row = png->rows * png->height / png->row_count;
    if (!data.damaged && (!png->complaint[0] || (data.ended && data.size < limit)))
        return ends_at_row("PNG", row, png->height, err);
    return error_set(err, ERROR_SAMPLE, "PNG data is damaged (row %d of %d)%s%s", (int)row,
                     png->height, data.damaged ? "" : ": ", data.damaged ? "" : png->complaint);
}

static int check_end(struct png *png, struct error *err)
{
    if (png->rows < png->row_count)
        return explain_missing_rows(png, err);
    for (struct png_chunk chunk;
         png_next_chunk(&png->rest, &chunk) && png_chunk_is(&chunk, "IDAT");)
        if (chunk.data.size < chunk.length)
            return error_set(err, ERROR_SAMPLE, "PNG data ends early (after the pixels)");
    return 0;
}

static int paint_png(struct decoder *decoder, struct raster *raster, struct error *err)
{
    struct png *png = decoder->state;
    if (!png->outline.header[AT_INTERLACE] && png_paint_whole(decoder, png->outline.pixels, raster))
        return 0;
    png->arena = decoder->arena;
    png->raster = raster;
    png->err = err;
    png->rest = png->outline.pixels;
    if (png->packing.model == MODEL_INDEXED)
        raster_fill(png->raster, (uint8_t[4]){0});
    png->reader = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, png, on_error, on_warning, png,
                                           on_alloc, on_free);
    if (png->reader && (png->info = png_create_info_struct(png->reader)))
        guarded_feed(png);
    if (png->starved)
        return -1;
    if (!png->info)
        return error_set(err, ERROR_SYSTEM, "libpng is not the one that stokerd was built for");
    return decoder->options.accept_truncated ? 0 : check_end(png, err);
}

/* All of libpng's memory is in the arena, so there is nothing to close. */
const struct codec png_codec = {.open = open_png, .paint = paint_png};
