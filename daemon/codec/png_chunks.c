#include "daemon/codec/png_chunks.h"

#include <ctype.h>
#define ZLIB_CONST
#include <zlib.h>

#include "daemon/codec/exif.h"

/* Pillow's limits on a compressed text or colour profile, and on all texts together. */
#define MAX_TEXT MIB
#define MAX_TEXTS (64 * MIB)

#define WINDOW (32 * KIB)

struct walk {
    struct png_outline *outline;
    struct arena *arena;
    bool lenient, oriented;
    bool has_header, after_pixels, animated;
    uint64_t text_size;
    uint32_t sequence;  /* the number that the next animation chunk must have */
    int exif, hex, xmp; /* the orientation by each source, or -1 if there is no such source */
};

bool png_next_chunk(struct bytes *file, struct png_chunk *chunk)
{
    if (file->size < 4)
        return false;
    *chunk = (struct png_chunk){.length = load_be(bytes_take(file, 4).data, 4)};
    struct bytes name = bytes_take(file, 4);
    memcpy(chunk->name, name.data, name.size);
    chunk->data = bytes_take(file, chunk->length);
    chunk->checksum = bytes_take(file, 4);
    return true;
}

struct inflater {
    z_stream stream;
    struct inflation result;
    struct arena *arena;
    struct error *err;
    bool starved;
};

static void *inflater_alloc(void *context, unsigned count, unsigned size)
{
    struct inflater *inflater = context;
    void *data = arena_alloc(inflater->arena, (uint64_t)count * size, inflater->err);
    inflater->starved |= !data;
    return data;
}

static void inflater_free(void *context, void *data)
{
    (void)context, (void)data;
}

/* It needs no clean-up: its memory is in the arena. */
static int inflater_init(struct inflater *inflater, struct arena *arena, struct error *err)
{
    *inflater = (struct inflater){
        .stream = {.zalloc = inflater_alloc, .zfree = inflater_free, .opaque = inflater},
        .arena = arena,
        .err = err};
    if (inflateInit(&inflater->stream) == Z_OK)
        return 0;
    return inflater->starved ? -1 : error_set(err, ERROR_SYSTEM, "cannot start zlib");
}

/* Counts the output, and stops soon after `limit`. Keeps it only if `out` has room for that. */
static void inflater_feed(struct inflater *inflater, struct bytes data, uint8_t *out,
                          uint64_t limit)
{
    uint8_t window[WINDOW];
    z_stream *stream = &inflater->stream;
    struct inflation *result = &inflater->result;
    uint64_t before = result->size;
    stream->next_in = data.data;
    stream->avail_in = (unsigned)data.size;
    do {
        stream->next_out = out ? out + result->size : window;
        stream->avail_out = out ? (unsigned)(limit - result->size) : sizeof(window);
        int status = inflate(stream, Z_NO_FLUSH);
        *result = (struct inflation){stream->total_out, status == Z_STREAM_END,
                                     status == Z_DATA_ERROR || status == Z_NEED_DICT,
                                     stream->total_out - before};
    } while (stream->avail_out == 0 && result->size < limit && !result->ended && !result->damaged);
}

int png_measure(struct inflation *inflation, struct bytes pixels, uint64_t limit,
                struct arena *arena, struct error *err)
{
    struct inflater inflater;
    if (inflater_init(&inflater, arena, err) < 0)
        return -1;
    const struct inflation *result = &inflater.result;
    for (struct png_chunk chunk; png_next_chunk(&pixels, &chunk) && png_chunk_is(&chunk, "IDAT") &&
                                 !result->ended && !result->damaged && result->size < limit;)
        inflater_feed(&inflater, chunk.data, NULL, limit);
    *inflation = *result;
    return inflater.starved ? -1 : 0;
}

/* Replaces `text` by what it inflates to, or by nothing if it is damaged. Without `keep`, only the
 * size is right. */
static int inflate_text(struct walk *walk, const char *name, struct bytes *text, bool keep,
                        struct error *err)
{
    struct inflater inflater;
    uint8_t *out = keep ? arena_alloc(walk->arena, MAX_TEXT + 1, err) : NULL;
    if ((keep && !out) || inflater_init(&inflater, walk->arena, err) < 0)
        return -1;
    inflater_feed(&inflater, *text, out, MAX_TEXT + 1);
    bool large = inflater.result.size > MAX_TEXT;
    if (inflater.starved)
        return -1;
    if (large && !walk->lenient)
        return error_set(err, ERROR_SAMPLE,
                         "the PNG's %s chunk inflates to over the limit of 1 MiB", name);
    *text = (struct bytes){out, large || inflater.result.damaged ? 0 : inflater.result.size};
    return 0;
}

/* Takes bytes up to a separator, and the separator. */
static struct bytes take_until(struct bytes *data, int separator)
{
    const uint8_t *end = data->size ? memchr(data->data, separator, data->size) : NULL;
    struct bytes taken = bytes_take(data, end ? (size_t)(end - data->data) : data->size);
    bytes_take(data, 1);
    return taken;
}

/* ImageMagick's form: three lines of heading, and then EXIF in hexadecimal. */
static int read_hex_profile(struct walk *walk, struct bytes text, struct error *err)
{
    for (int line = 0; line < 3; line++)
        take_until(&text, '\n');
    uint8_t *exif = arena_alloc(walk->arena, text.size / 2 + 1, err);
    if (!exif)
        return -1;
    size_t digits = 0;
    for (int byte; (byte = bytes_next(&text)) >= 0;) {
        if (!isxdigit(byte))
            continue;
        int digit = isdigit(byte) ? byte - '0' : tolower(byte) - 'a' + 10;
        exif[digits / 2] = (uint8_t)(digits % 2 ? exif[digits / 2] << 4 | digit : digit);
        digits++;
    }
    walk->hex = exif_orientation((struct bytes){exif, digits / 2});
    return 0;
}

/* Takes what lies between the keyword and the text. Returns whether the text is compressed. */
static int read_text_method(const struct png_chunk *chunk, struct bytes *text, struct error *err)
{
    if (png_chunk_is(chunk, "tEXt"))
        return false;
    if (png_chunk_is(chunk, "iTXt")) {
        int compressed = bytes_next(text), method = bytes_next(text);
        take_until(text, 0);
        take_until(text, 0);
        if (compressed && method != 0)
            text->size = 0;
        return compressed != 0;
    }
    int method = bytes_next(text);
    if (method > 0 || (method < 0 && png_chunk_is(chunk, "iCCP")))
        return error_set(err, ERROR_SAMPLE, "the PNG's %s chunk is damaged", chunk->name);
    return true;
}

static int read_text(struct walk *walk, const struct png_chunk *chunk, struct error *err)
{
    struct bytes text = chunk->data, key = take_until(&text, 0);
    bool profile = png_chunk_is(chunk, "iCCP"), wanted = walk->oriented && !profile;
    bool hex = wanted && bytes_equal(key, "Raw profile type exif");
    bool xmp = wanted && bytes_equal(key, "XML:com.adobe.xmp");
    int compressed = read_text_method(chunk, &text, err);
    if (compressed < 0 ||
        (compressed && inflate_text(walk, chunk->name, &text, hex || xmp, err) < 0))
        return -1;
    if (!profile && (walk->text_size += text.size) > MAX_TEXTS)
        return error_set(err, ERROR_SAMPLE, "the PNG's texts are over the limit of 64 MiB");
    if (xmp)
        walk->xmp = xmp_orientation(text);
    if (png_chunk_is(chunk, "tEXt") && bytes_equal(key, "exif"))
        walk->exif = exif_orientation(text);
    return hex ? read_hex_profile(walk, text, err) : 0;
}

static int read_frame_control(struct walk *walk, const uint8_t *data, struct error *err)
{
    if (walk->after_pixels && walk->lenient)
        return 0;
    if (load_be(data, 4) != walk->sequence++)
        return error_set(err, ERROR_SAMPLE, "the PNG's frames are out of sequence");
    if (!walk->after_pixels &&
        (memcmp(data + 4, walk->outline->header, 8) != 0 || load_number(data + 12, 8, true) != 0))
        return error_set(err, ERROR_SAMPLE, "the PNG's first frame does not cover the image");
    return 0;
}

static uint32_t least_length(const struct walk *walk, const struct png_chunk *chunk)
{
    static const struct {
        char name[5];
        uint32_t length;
    } lengths[] = {{"IHDR", 13}, {"gAMA", 4}, {"cHRM", 32}, {"sRGB", 1},
                   {"pHYs", 9},  {"acTL", 8}, {"fcTL", 26}};
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        if (png_chunk_is(chunk, lengths[i].name))
            return lengths[i].length;
    int color_type = walk->outline->header[9];
    if (!png_chunk_is(chunk, "tRNS") || !walk->has_header)
        return 0;
    return color_type == 0 ? 2 : color_type == 2 ? 6 : 0;
}

static int read_chunk(struct walk *walk, const struct png_chunk *chunk, struct error *err)
{
    if (chunk->data.size < chunk->length)
        return error_set(err, ERROR_SAMPLE, "PNG data ends early (%s the pixels)",
                         walk->after_pixels ? "after" : "before");
    if (chunk->length < least_length(walk, chunk))
        return walk->lenient
                   ? 0
                   : error_set(err, ERROR_SAMPLE, "the PNG's %s chunk is too short", chunk->name);
    if (png_chunk_is(chunk, "IHDR") && !walk->after_pixels) {
        memcpy(walk->outline->header, chunk->data.data, PNG_HEADER_SIZE);
        walk->has_header = true;
    } else if (png_chunk_is(chunk, "PLTE") && walk->has_header && !walk->after_pixels) {
        walk->outline->palette = chunk->data;
    } else if (png_chunk_is(chunk, "eXIf")) {
        walk->exif = exif_orientation(chunk->data);
    } else if (png_chunk_is(chunk, "acTL") && !walk->after_pixels) {
        uint32_t frames = load_be(chunk->data.data, 4);
        walk->animated = frames > 0;
    } else if (png_chunk_is(chunk, "fcTL")) {
        return read_frame_control(walk, chunk->data.data, err);
    } else if (png_chunk_is(chunk, "tEXt") || png_chunk_is(chunk, "zTXt") ||
               png_chunk_is(chunk, "iTXt") || png_chunk_is(chunk, "iCCP")) {
        struct arena_mark mark = walk->arena->top;
        int result = read_text(walk, chunk, err);
        arena_rewind(walk->arena, mark);
        return result;
    }
    return 0;
}

/* With truncated files accepted, any ASCII will do. */
static bool has_name(const struct walk *walk, const struct png_chunk *chunk)
{
    for (int i = 0; i < 4; i++) {
        unsigned char letter = chunk->name[i];
        if (letter > 127 || !(walk->lenient || isalnum(letter) || letter == '_'))
            return false;
    }
    return true;
}

static int check_sum(const struct walk *walk, const struct png_chunk *chunk, struct error *err)
{
    if (walk->lenient && chunk->name[0] & 0x20)
        return 0;
    if (chunk->checksum.size < 4)
        return ends_in_header("PNG", err);
    if (crc32_z(0, chunk->data.data - 4, chunk->data.size + 4) != load_be(chunk->checksum.data, 4))
        return error_set(err, ERROR_SAMPLE, "the PNG's header is damaged (a wrong checksum)");
    return 0;
}

static int read_before_pixels(struct walk *walk, struct bytes *file, struct error *err)
{
    for (struct png_chunk chunk;;) {
        walk->outline->pixels = *file;
        if (file->size < 8 || !png_next_chunk(file, &chunk))
            return ends_in_header("PNG", err);
        if (!has_name(walk, &chunk))
            return error_set(err, ERROR_SAMPLE, "the PNG's header is damaged (a nameless chunk)");
        if (png_chunk_is(&chunk, "CgBI"))
            return error_set(err, ERROR_SAMPLE,
                             "an Apple-optimised PNG (CgBI), which Stoker does not read: convert "
                             "it to a standard one");
        if (png_chunk_is(&chunk, "IDAT") && walk->has_header)
            return 0;
        if (png_chunk_is(&chunk, "IDAT") || png_chunk_is(&chunk, "IEND"))
            return error_set(err, ERROR_SAMPLE, "the PNG has no %s",
                             walk->has_header ? "pixel data" : "header");
        if (read_chunk(walk, &chunk, err) < 0 || check_sum(walk, &chunk, err) < 0)
            return -1;
    }
}

static int read_after_pixels(struct walk *walk, struct bytes file, struct error *err)
{
    walk->after_pixels = true;
    for (struct png_chunk chunk; png_next_chunk(&file, &chunk);) {
        if (!has_name(walk, &chunk) || png_chunk_is(&chunk, "IEND") ||
            (walk->animated && png_chunk_is(&chunk, "fcTL")))
            break;
        if (!png_chunk_is(&chunk, "IDAT") && read_chunk(walk, &chunk, err) < 0)
            return -1;
    }
    return 0;
}

int png_outline(struct png_outline *outline, const struct decoder *decoder, struct error *err)
{
    struct walk walk = {.outline = outline,
                        .arena = decoder->arena,
                        .lenient = decoder->options.accept_truncated,
                        .oriented = decoder->options.exif_orientation,
                        .exif = -1,
                        .hex = -1};
    struct bytes file = bytes_from(decoder_bytes(decoder), 8);
    if (read_before_pixels(&walk, &file, err) < 0 || read_after_pixels(&walk, file, err) < 0)
        return -1;
    int orientation = walk.exif >= 0 ? walk.exif : walk.hex;
    if (walk.oriented)
        outline->orientation = orientation > NO_ORIENTATION ? orientation : walk.xmp;
    return 0;
}
