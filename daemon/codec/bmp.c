/* Windows and OS/2 bitmaps. */
#include "daemon/codec/formats.h"
#include "daemon/codec/raster.h"

#define FILE_HEADER_SIZE 14
#define CORE_HEADER_SIZE 12

enum compression {
    PLAIN,
    RLE8,
    RLE4,
    BIT_FIELDS
};

struct bmp {
    struct packing packing;
    struct bytes pixels;
    struct rect whole;
    uint64_t stride;
    uint32_t bits, compression, colors, masks[4];
    bool bottom_up;
};

static int read_info(struct decoder *decoder, struct bytes *file, uint32_t size, struct error *err)
{
    struct bmp *bmp = decoder->state;
    const uint8_t *info = bytes_take(file, size).data;
    if (size == CORE_HEADER_SIZE) {
        bmp->bits = load_le(info + 10, 2);
        bmp->bottom_up = true;
        return decoder_set_size(decoder, load_le(info + 4, 2), load_le(info + 6, 2), err);
    }
    bmp->bottom_up = info[11] != 0xff;
    bmp->bits = load_le(info + 14, 2);
    bmp->compression = load_le(info + 16, 4);
    bmp->colors = load_le(info + 32, 4);
    if (bmp->compression == BIT_FIELDS) {
        if (size == 40 && bytes_take(file, 12).size < 12)
            return ends_in_header("BMP", err);
        for (size_t i = 0; i < (size >= 56 ? 4 : 3); i++)
            bmp->masks[i] = load_le(info + 40 + 4 * i, 4);
    }
    uint32_t height = load_le(info + 8, 4);
    return decoder_set_size(decoder, load_le(info + 4, 4), bmp->bottom_up ? height : -height, err);
}

/* These are the layouts that Pillow knows. */
static int apply_masks(struct bmp *bmp, struct error *err)
{
    static const struct layout {
        uint32_t bits, masks[4];
        enum pixel_model model;
    } layouts[] = {
        {16, {0xf800, 0x7e0, 0x1f}, MODEL_RGB565},
        {16, {0x7c00, 0x3e0, 0x1f}, MODEL_RGB555},
        {24, {0xff0000, 0xff00, 0xff}, MODEL_RGB},
        {32, {0}, MODEL_RGB},
        {32, {0xff0000, 0xff00, 0xff}, MODEL_RGB},
        {32, {0xff0000, 0xff00, 0xff, 0xff000000}, MODEL_RGB},
        {32, {0xff000000, 0xff0000, 0xff00}, MODEL_RGB},
        {32, {0xff000000, 0xff0000, 0xff00, 0xff}, MODEL_RGB},
        {32, {0xff000000, 0xff00, 0xff}, MODEL_RGB},
        {32, {0xff000000, 0xff00, 0xff, 0xff0000}, MODEL_RGB},
        {32, {0xff, 0xff00, 0xff0000, 0xff000000}, MODEL_RGB},
    };
    size_t compared = (bmp->bits == 32 ? 4 : 3) * sizeof(uint32_t);
    for (const struct layout *layout = layouts; layout < layouts + COUNT_OF(layouts); layout++) {
        if (layout->bits != bmp->bits || memcmp(layout->masks, bmp->masks, compared) != 0)
            continue;
        bmp->packing.model = layout->model;
        for (int c = 0; c < 3 && bmp->masks[c]; c++)
            bmp->packing.at[c] = (uint8_t)(__builtin_ctz(bmp->masks[c]) / 8);
        return 0;
    }
    return error_set(err, ERROR_SAMPLE,
                     "cannot decode a BMP of %u bits with the masks %x, %x, %x and %x", bmp->bits,
                     bmp->masks[0], bmp->masks[1], bmp->masks[2], bmp->masks[3]);
}

static bool is_ramp(struct bytes palette, size_t entry_size, uint32_t colors)
{
    for (uint32_t i = 0; i < colors; i++) {
        struct bytes entry = bytes_take(&palette, entry_size);
        uint8_t level = (uint8_t)(colors == 2 ? 255 * i : i);
        if (entry.size < 3 || memcmp(entry.data, (uint8_t[]){level, level, level}, 3) != 0)
            return false;
    }
    return true;
}

static int read_palette(struct bmp *bmp, struct bytes *file, size_t entry_size, struct error *err)
{
    struct bytes palette = bytes_take(file, (uint64_t)bmp->colors * entry_size);
    if (bmp->colors <= 65536 && is_ramp(palette, entry_size, bmp->colors)) {
        /* Pillow then takes the depth from the palette, whatever the header says. */
        bmp->packing.bits = bmp->colors <= 2 ? 1 : 8;
        packing_set_ramp(&bmp->packing, bmp->packing.bits, false);
        return 0;
    }
    if (bmp->colors > 65536 || palette.size / entry_size > 256)
        return error_set(err, ERROR_SAMPLE, "cannot decode a BMP with a palette of %u colours",
                         bmp->colors);
    for (size_t i = 0; i < palette.size / entry_size; i++)
        for (int c = 0; c < 3; c++)
            bmp->packing.palette[c][i] = palette.data[i * entry_size + 2 - c];
    return 0;
}

static int choose_packing(struct bmp *bmp, struct error *err)
{
    uint32_t bits = bmp->bits;
    bool known = bits == 1 || bits == 4 || bits == 8 || bits == 16 || bits == 24 || bits == 32;
    bool runs = bmp->compression == RLE8 || bmp->compression == RLE4;
    if (!known || bmp->compression > BIT_FIELDS || (runs && bits > 8))
        return error_set(err, ERROR_SAMPLE, "cannot decode a BMP of %u bits with compression %u",
                         bits, bmp->compression);
    bmp->packing.bits = (int)bits;
    if (bits > 8) {
        bmp->packing.model = bits == 16 ? MODEL_RGB555 : MODEL_RGB;
        memcpy(bmp->packing.at, (uint8_t[]){2, 1, 0}, 3);
    } else if (!bmp->colors) {
        bmp->colors = 1u << bits;
    }
    return bmp->compression == BIT_FIELDS ? apply_masks(bmp, err) : 0;
}

static int check_rows(const struct decoder *decoder, struct bmp *bmp, struct error *err)
{
    if (bmp->compression == RLE8 || bmp->compression == RLE4) {
        if (bmp->packing.bits == 1 && bmp->packing.palette[0][1] == 255 && bmp->bits != 1)
            for (int c = 0; c < 3; c++)
                memset(bmp->packing.palette[c] + 1, 255, 255);
        bmp->packing.bits = 8;
        return 0;
    }
    uint64_t size = packed_size(decoder->width, bmp->packing.bits);
    bmp->stride = round_up(packed_size(decoder->width, (int)bmp->bits), 4);
    if (size > bmp->stride)
        return error_set(err, ERROR_SAMPLE, "the BMP's grey palette does not fit its %u bits",
                         bmp->bits);
    uint64_t rows = whole_rows(bmp->pixels.size, size, bmp->stride);
    if (rows < (uint64_t)decoder->height && !decoder->options.accept_truncated)
        return ends_at_row("BMP", rows, decoder->height, err);
    return 0;
}

static int open_bmp(struct decoder *decoder, struct error *err)
{
    struct bmp *bmp = decoder_new_state(decoder, sizeof(*bmp), err);
    struct bytes file = bytes_from(decoder_bytes(decoder), FILE_HEADER_SIZE);
    if (!bmp)
        return -1;
    uint32_t size = file.size < 4 ? CORE_HEADER_SIZE : load_le(file.data, 4);
    if (size != CORE_HEADER_SIZE && size != 40 && size != 52 && size != 56 && size != 64 &&
        size != 108 && size != 124)
        return error_set(err, ERROR_SAMPLE, "cannot decode a BMP with a header of %u bytes", size);
    if (file.size < size)
        return ends_in_header("BMP", err);
    size_t entry_size = size == CORE_HEADER_SIZE ? 3 : 4;
    if (read_info(decoder, &file, size, err) < 0 || choose_packing(bmp, err) < 0 ||
        (bmp->bits <= 8 && read_palette(bmp, &file, entry_size, err) < 0))
        return -1;

    /* Some writers leave the offset out, or forget the palette in it. */
    uint64_t offset = load_le(decoder->data + 10, 4);
    if (offset == FILE_HEADER_SIZE + size && bmp->bits <= 8)
        offset += entry_size * bmp->colors;
    bmp->pixels = offset ? bytes_from(decoder_bytes(decoder), offset) : file;
    bmp->whole = (struct rect){0, 0, decoder->width, decoder->height};
    if (check_rows(decoder, bmp, err) < 0)
        return -1;
    decoder->packing = &bmp->packing;
    return 0;
}

/* Run-length data as it unfolds. A literal may spill into the next row, and a run may not. */
struct runs {
    const struct bmp *bmp;
    struct raster *raster;
    struct bytes data;
    uint64_t done, total; /* pixels */
    uint64_t x;           /* since the last end of a line */
};

static void put_pixels(struct runs *runs, const uint8_t *pixels, uint64_t count)
{
    struct rect whole = runs->bmp->whole;
    for (count = MIN(count, runs->total - runs->done); count > 0;) {
        int x = (int)(runs->done % whole.width), y = (int)(runs->done / whole.width);
        int part = (int)MIN(count, (uint64_t)whole.width - x);
        raster_put(runs->raster, pixels, x, runs->bmp->bottom_up ? whole.height - 1 - y : y, part,
                   1);
        pixels += part;
        count -= part;
        runs->done += part;
    }
}

static uint8_t pixel_of(const struct runs *runs, uint8_t byte, size_t i)
{
    return runs->bmp->compression == RLE8 ? byte : i % 2 ? byte & 15 : byte >> 4;
}

static void put_run(struct runs *runs, uint64_t count, uint8_t byte)
{
    uint8_t pixels[255];
    uint64_t width = runs->bmp->whole.width;
    count = MIN(count, width - MIN(runs->x, width));
    for (size_t i = 0; i < count; i++)
        pixels[i] = pixel_of(runs, byte, i);
    put_pixels(runs, pixels, count);
    runs->x += count;
}

static void put_literal(struct runs *runs, uint64_t count, const uint8_t *file)
{
    uint8_t pixels[255];
    size_t per_byte = runs->bmp->compression == RLE4 ? 2 : 1;
    struct bytes packed = bytes_take(&runs->data, divide_up(count, per_byte));
    count = MIN(count, packed.size * per_byte);
    for (size_t i = 0; i < count; i++)
        pixels[i] = pixel_of(runs, packed.data[i / per_byte], i);
    put_pixels(runs, pixels, count);
    runs->x += count;
    bytes_take(&runs->data, (runs->data.data - file) % 2);
}

static int read_runs(struct runs *runs, const uint8_t *file, struct error *err)
{
    uint64_t width = runs->bmp->whole.width;
    while (runs->done < runs->total && runs->data.size >= 2) {
        const uint8_t *code = bytes_take(&runs->data, 2).data;
        if (code[0] > 0) {
            put_run(runs, code[0], code[1]);
        } else if (code[1] > 2) {
            put_literal(runs, code[1], file);
        } else if (code[1] == 0) {
            runs->done = round_up(runs->done, width);
            runs->x = 0;
        } else if (code[1] == 2 && runs->data.size >= 2) {
            const uint8_t *jump = bytes_take(&runs->data, 2).data;
            runs->done += jump[0] + jump[1] * width;
            runs->x = runs->done % width;
        } else {
            break;
        }
    }
    if (runs->done < runs->total)
        return ends_at_row("BMP", runs->done / width, runs->bmp->whole.height, err);
    return 0;
}

static int paint_bmp(struct decoder *decoder, struct raster *raster, struct error *err)
{
    const struct bmp *bmp = decoder->state;
    raster_fill(raster, (uint8_t[4]){0});
    struct runs runs = {bmp, raster, bmp->pixels,
                        .total = (uint64_t)bmp->whole.width * bmp->whole.height};
    if (!bmp->stride)
        return read_runs(&runs, decoder->data, err);
    raster_put_rows(raster, bmp->pixels, bmp->stride, bmp->whole, bmp->bottom_up);
    return 0;
}

const struct codec bmp_codec = {.open = open_bmp, .paint = paint_bmp};
