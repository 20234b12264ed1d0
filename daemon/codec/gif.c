/* The first frame of a GIF. giflib is not used, because it turns codes that are not in the
 * dictionary into pixels, where Pillow refuses the file. */
#include "daemon/codec/formats.h"
#include "daemon/codec/raster.h"

#define MAX_CODE_BITS 12
#define MAX_CODES (1 << MAX_CODE_BITS)

struct gif {
    struct packing packing;
    struct bytes data;
    struct rect frame;
    bool interlaced;
    uint8_t background; /* the index outside the frame: the transparent one, or 0 */
    int root_bits;
};

/* A palette in which every index is its own grey level counts as none. */
static int read_palette(struct gif *gif, int flags, struct error *err)
{
    size_t colors = flags & 0x80 ? 2 << (flags & 7) : 0;
    struct bytes palette = bytes_take(&gif->data, 3 * colors);
    if (palette.size < 3 * colors)
        return ends_in_header("GIF", err);
    size_t same = 0;
    while (same < palette.size && palette.data[same] == same / 3)
        same++;
    if (same == palette.size)
        return 0;
    memset(gif->packing.palette, 0, sizeof(gif->packing.palette));
    for (size_t i = 0; i < palette.size; i++)
        gif->packing.palette[i % 3][i / 3] = palette.data[i];
    return 0;
}

static struct bytes next_block(struct bytes *data)
{
    int size = bytes_next(data);
    return bytes_take(data, MAX(size, 0));
}

static int read_extension(struct gif *gif, struct error *err)
{
    int label = bytes_next(&gif->data);
    struct bytes block = next_block(&gif->data);
    if (label == 0xf9 && block.size > 0) {
        bool transparent = block.data[0] & 1;
        if (block.size < (transparent ? 4 : 3))
            return error_set(err, ERROR_SAMPLE, "the GIF's graphic control block is too short");
        if (transparent)
            gif->background = block.data[3];
    }
    if (label == 0xfe && block.size == 0)
        return 0;
    if (label == 0xff && bytes_skip(&block, "NETSCAPE2.0"))
        next_block(&gif->data);
    while (next_block(&gif->data).size > 0)
        continue;
    return 0;
}

static int read_descriptor(struct gif *gif, struct error *err)
{
    struct bytes fields = bytes_take(&gif->data, 9);
    if (fields.size < 9)
        return ends_in_header("GIF", err);
    gif->frame = (struct rect){(int)load_le(fields.data, 2), (int)load_le(fields.data + 2, 2),
                               (int)load_le(fields.data + 4, 2), (int)load_le(fields.data + 6, 2)};
    gif->interlaced = fields.data[8] & 0x40;
    if (read_palette(gif, fields.data[8], err) < 0)
        return -1;
    if ((gif->root_bits = bytes_next(&gif->data)) < 0)
        return ends_in_header("GIF", err);
    if (gif->frame.width == 0 || gif->frame.height == 0)
        return error_set(err, ERROR_SAMPLE, "the GIF's first frame has no pixels");
    return 0;
}

static int open_gif(struct decoder *decoder, struct error *err)
{
    struct gif *gif = decoder_new_state(decoder, sizeof(*gif), err);
    if (!gif)
        return -1;
    gif->data = decoder_bytes(decoder);
    gif->packing.bits = 8;
    packing_set_ramp(&gif->packing, 8, false);
    struct bytes screen = bytes_take(&gif->data, 13);
    if (screen.size < 13)
        return ends_in_header("GIF", err);
    if (read_palette(gif, screen.data[10], err) < 0)
        return -1;
    for (int byte; (byte = bytes_next(&gif->data)) != ',';) {
        if (byte < 0)
            return ends_in_header("GIF", err);
        if (byte == ';')
            return error_set(err, ERROR_SAMPLE, "the GIF has no frame");
        if (byte == '!' && read_extension(gif, err) < 0)
            return -1;
    }
    if (read_descriptor(gif, err) < 0)
        return -1;
    decoder->packing = &gif->packing;
    return decoder_set_size(
        decoder, MAX((int)load_le(screen.data + 6, 2), gif->frame.x + gif->frame.width),
        MAX((int)load_le(screen.data + 8, 2), gif->frame.y + gif->frame.height), err);
}

/* Every string in the dictionary is an earlier one and one more index. */
struct lzw {
    struct gif *gif;
    struct raster *raster;
    struct bytes block;
    uint32_t bits;
    int bit_count;
    uint16_t prefix[MAX_CODES], length[MAX_CODES];
    uint8_t first[MAX_CODES], last[MAX_CODES];
    int rows, x;   /* how many are complete, and how far the next one is */
    uint8_t row[]; /* with room for MAX_CODES more */
};

/* Returns -1 at the end of the data. A block that is cut short counts for nothing. */
static int next_code(struct lzw *lzw, int size)
{
    struct bytes *data = &lzw->gif->data;
    for (; lzw->bit_count < size; lzw->bit_count += 8) {
        while (lzw->block.size == 0) {
            if (data->size == 0 || data->data[0] >= data->size)
                return -1;
            lzw->block = next_block(data);
        }
        lzw->bits |= (uint32_t)bytes_take(&lzw->block, 1).data[0] << lzw->bit_count;
    }
    int code = (int)(lzw->bits & ((1u << size) - 1));
    lzw->bits >>= size;
    lzw->bit_count -= size;
    return code;
}

/* Where the file's row `n` belongs. */
static int place_row(const struct gif *gif, int n)
{
    static const int starts[] = {0, 4, 2}, steps[] = {8, 8, 4};
    if (!gif->interlaced)
        return n;
    for (int pass = 0; pass < 3; pass++) {
        int count = (gif->frame.height - starts[pass] + steps[pass] - 1) / steps[pass];
        if (n < count)
            return starts[pass] + n * steps[pass];
        n -= count;
    }
    return 1 + 2 * n;
}

static void put_row(struct lzw *lzw, const uint8_t *row, int count)
{
    struct rect frame = lzw->gif->frame;
    raster_put(lzw->raster, row, frame.x, frame.y + place_row(lzw->gif, lzw->rows), count, 1);
}

static void put_string(struct lzw *lzw, int code)
{
    struct rect frame = lzw->gif->frame;
    int length = lzw->length[code], used = 0;
    for (int i = length - 1; i >= 0; i--, code = lzw->prefix[code])
        lzw->row[lzw->x + i] = lzw->last[code];
    lzw->x += length;
    for (; lzw->x >= frame.width && lzw->rows < frame.height; lzw->rows++) {
        put_row(lzw, lzw->row + used, frame.width);
        used += frame.width;
        lzw->x -= frame.width;
    }
    if (used)
        memmove(lzw->row, lzw->row + used, lzw->x);
}

static void add_string(struct lzw *lzw, int next, int previous, int code)
{
    lzw->prefix[next] = (uint16_t)previous;
    lzw->length[next] = lzw->length[previous] + 1;
    lzw->first[next] = lzw->first[previous];
    lzw->last[next] = lzw->first[code];
}

static int expand(struct lzw *lzw, struct error *err)
{
    int root_bits = lzw->gif->root_bits, height = lzw->gif->frame.height;
    if (root_bits > MAX_CODE_BITS)
        return error_set(err, ERROR_SAMPLE, "cannot decode a GIF with codes of %d bits", root_bits);
    int clear = 1 << root_bits, next = clear + 2, size = root_bits + 1, previous = -1;
    for (int code = 0; code < clear; code++) {
        lzw->first[code] = lzw->last[code] = (uint8_t)code;
        lzw->prefix[code] = 0;
        lzw->length[code] = 1;
    }
    while (lzw->rows < height) {
        int code = next_code(lzw, size);
        if (code < 0 || code == clear + 1)
            return ends_at_row("GIF", lzw->rows, height, err);
        if (code == clear) {
            next = clear + 2;
            size = root_bits + 1;
            previous = -1;
            continue;
        }
        if (code > (previous < 0 ? clear : next) || code >= MAX_CODES)
            return error_set(err, ERROR_SAMPLE, "GIF data is damaged (row %d of %d)", lzw->rows,
                             height);
        if (previous >= 0 && next < MAX_CODES) {
            add_string(lzw, next, previous, code);
            size += ++next == 1 << size && size < MAX_CODE_BITS;
        }
        put_string(lzw, previous = code);
    }
    return 0;
}

static int paint_gif(struct decoder *decoder, struct raster *raster, struct error *err)
{
    struct gif *gif = decoder->state;
    struct lzw *lzw = arena_alloc(decoder->arena, sizeof(*lzw) + gif->frame.width + MAX_CODES, err);
    if (!lzw)
        return -1;
    raster_fill(raster, &gif->background);
    *lzw = (struct lzw){.gif = gif, .raster = raster};
    if (expand(lzw, err) < 0) {
        if (!decoder->options.accept_truncated)
            return -1;
        err->code = ERROR_NONE;
        put_row(lzw, lzw->row, lzw->x);
    }
    return 0;
}

const struct codec gif_codec = {.open = open_gif, .paint = paint_gif};
