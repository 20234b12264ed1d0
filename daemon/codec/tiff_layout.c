#include "daemon/codec/tiff_layout.h"

#include <inttypes.h>
#include <tiff.h>

#define CONVERT ": convert it to 8-bit RGB or grey"

/* A sample beyond the colour's own is padding, an alpha that was multiplied in, or a plain one. */
#define PADDING "0"
#define MULTIPLIED "1"
#define ALPHA "2"

/* The tags that say what a pixel is, with the extra samples as a string of digits. */
struct kind {
    uint64_t photometric, format, bits, samples;
    char extras[TIFF_MAX_SAMPLES + 1];
};

static bool is_among(uint64_t value, const unsigned *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] == value)
            return true;
    return false;
}

#define AMONG(value, ...) \
    is_among(value, (unsigned[]){__VA_ARGS__}, sizeof((unsigned[]){__VA_ARGS__}) / sizeof(unsigned))

/* The value that the first `count` of a field share, or UINT64_MAX. One stands for all. */
static uint64_t common_value(struct field field, uint64_t count, uint64_t otherwise)
{
    uint64_t first = field_value(field, 0, otherwise);
    for (uint64_t i = 1; field.count > 1 && i < count; i++)
        if (field_value(field, i, UINT64_MAX) != first)
            return UINT64_MAX;
    return first;
}

static struct kind read_kind(const struct tiff_layout *layout, bool separate)
{
    const struct directory *directory = &layout->directory;
    bool old_jpeg = layout->compression == COMPRESSION_OJPEG;
    struct field formats = directory_find(directory, TIFFTAG_SAMPLEFORMAT);
    struct field extras = directory_find(directory, TIFFTAG_EXTRASAMPLES);
    struct kind kind = {
        .photometric = old_jpeg ? PHOTOMETRIC_YCBCR : tiff_value(layout, TIFFTAG_PHOTOMETRIC, 0),
        .format = common_value(formats, formats.count, SAMPLEFORMAT_UINT),
        .samples = tiff_value(layout, TIFFTAG_SAMPLESPERPIXEL, old_jpeg ? 3 : 1),
    };
    if (separate && extras.count > 0 && common_value(extras, extras.count, 0) == 0) {
        kind.samples -= extras.count; /* planes of padding are never read */
        extras.count = 0;
    }
    for (size_t i = 0; i < MIN(extras.count, TIFF_MAX_SAMPLES); i++) {
        uint64_t extra = field_value(extras, i, 0);
        bool corel = extra == 999 && extras.count == 1; /* CorelDRAW's name for alpha */
        kind.extras[i] = "012?"[corel ? EXTRASAMPLE_UNASSALPHA : MIN(extra, 3)];
    }
    kind.bits = common_value(directory_find(directory, TIFFTAG_BITSPERSAMPLE),
                             MIN(kind.samples, TIFF_MAX_SAMPLES), 1);
    return kind;
}

/* Whether there are `colors` samples and then the extra ones, of which the first is in `firsts` and
 * the others are padding, with no more than `most` in all. */
static bool has_samples(const struct kind *kind, size_t colors, const char *firsts, size_t most)
{
    size_t count = strlen(kind->extras);
    return kind->samples == colors + count && kind->samples <= most &&
           (count == 0 ||
            (strchr(firsts, kind->extras[0]) && strspn(kind->extras + 1, PADDING) == count - 1));
}

static int grey_model(const struct kind *kind, bool big_endian)
{
    bool black = kind->photometric == PHOTOMETRIC_MINISBLACK;
    bool plain = kind->format == SAMPLEFORMAT_UINT, integer = kind->format == SAMPLEFORMAT_INT;
    if (!has_samples(kind, 1, PADDING ALPHA, black && plain && kind->bits == 8 ? 2 : 1))
        return -1;
    if (kind->bits == 32 && kind->format == SAMPLEFORMAT_IEEEFP)
        return MODEL_FLOAT;
    if (kind->bits == 32)
        return black && (integer || (plain && !big_endian)) ? MODEL_INT32 : -1;
    if (kind->bits == 12)
        return black && plain && !big_endian ? MODEL_GREY12 : -1;
    if (integer)
        return black && AMONG(kind->bits, 8, 16) ? MODEL_INDEXED : -1;
    if (kind->bits == 16)
        return plain && (black || !big_endian) ? MODEL_INDEXED : -1;
    return plain && AMONG(kind->bits, 1, 2, 4, 8) ? MODEL_INDEXED : -1;
}

/* Returns -1 for a kind that is not read. */
static int choose_model(const struct kind *kind, bool big_endian)
{
    bool bytes = kind->bits == 8, wide = bytes || kind->bits == 16;
    if (kind->photometric <= PHOTOMETRIC_MINISBLACK)
        return grey_model(kind, big_endian);
    if (kind->format != SAMPLEFORMAT_UINT)
        return -1;
    switch (kind->photometric) {
    case PHOTOMETRIC_RGB:
        if (wide && (has_samples(kind, 3, PADDING MULTIPLIED ALPHA, bytes ? 6 : 4) ||
                     has_samples(kind, 4, "", 4)))
            return kind->extras[0] == MULTIPLIED[0] ? MODEL_PREMULTIPLIED : MODEL_RGB;
        return -1;
    case PHOTOMETRIC_PALETTE:
        return AMONG(kind->bits, 1, 2, 4, 8) && has_samples(kind, 1, PADDING ALPHA, bytes ? 2 : 1)
                   ? MODEL_INDEXED
                   : -1;
    case PHOTOMETRIC_SEPARATED:
        return wide && has_samples(kind, 4, PADDING, bytes ? 6 : 4) ? MODEL_CMYK : -1;
    case PHOTOMETRIC_YCBCR:
        if (bytes && has_samples(kind, 1, "", 1))
            return MODEL_INDEXED;
        return bytes && has_samples(kind, 3, "", 3) ? MODEL_YCBCR : -1;
    default:
        return -1;
    }
}

static int refuse_kind(const struct kind *kind, struct error *err)
{
    static const char *const spaces[] = {"grey", "grey",  "RGB",     "palette", "mask",
                                         "CMYK", "YCbCr", "unknown", "CIELAB"};
    if (kind->bits > UINT16_MAX || kind->samples > UINT16_MAX)
        return error_set(err, ERROR_SAMPLE, "cannot decode a TIFF with unlike samples" CONVERT);
    return error_set(err, ERROR_SAMPLE,
                     "cannot decode a TIFF (%s, %" PRIu64 " samples of %" PRIu64 " bits%s)" CONVERT,
                     kind->photometric < COUNT_OF(spaces) ? spaces[kind->photometric] : "unknown",
                     kind->samples, kind->bits,
                     kind->format == SAMPLEFORMAT_IEEEFP ? ", floating-point"
                     : kind->format == SAMPLEFORMAT_INT  ? ", signed"
                                                         : "");
}

static int read_palette(struct tiff_layout *layout, const struct kind *kind, struct error *err)
{
    struct packing *packing = &layout->packing;
    if (kind->photometric != PHOTOMETRIC_PALETTE) {
        bool inverted = kind->photometric == PHOTOMETRIC_MINISWHITE && kind->bits <= 8;
        packing_set_ramp(packing, (int)MIN(kind->bits, 8), inverted);
        for (int c = 0; c < 3 && kind->bits == 16 && kind->format == SAMPLEFORMAT_INT; c++)
            memset(packing->palette[c] + 128, 0, 128); /* negative levels are black */
        return 0;
    }
    struct field map = directory_find(&layout->directory, TIFFTAG_COLORMAP);
    uint64_t colors = map.count / 3;
    if (map.count == 0 || colors > 256 || field_value(map, 0, 0) > UINT16_MAX)
        return error_set(err, ERROR_SAMPLE, "the TIFF's palette is missing or damaged");
    for (size_t i = 0; i < 3 * colors; i++)
        packing->palette[i / colors][i % colors] = (uint8_t)(field_value(map, i, 0) >> 8);
    return 0;
}

/* Pillow opens these, and gives the wrong pixels. */
static const char *find_misread(const struct tiff_layout *layout, const struct kind *kind,
                                bool separate)
{
    bool compressed = layout->compression != COMPRESSION_NONE;
    bool plain_grey = kind->samples == 1 && kind->photometric != PHOTOMETRIC_MINISWHITE &&
                      (kind->bits == 8 || (kind->bits == 1 && kind->photometric == 1));
    bool plain_color = kind->bits == 8 && AMONG(layout->packing.model, MODEL_RGB, MODEL_CMYK);
    if (separate && !compressed && !((plain_grey || plain_color) && !layout->bits_reversed))
        return "uncompressed planes of this kind";
    if (separate && (kind->samples == 2 || kind->samples > 4))
        return "planes of this kind";
    if (compressed && layout->directory.big_endian && kind->bits > 8 &&
        kind->format != SAMPLEFORMAT_UINT)
        return "compressed big-endian samples that are signed or floating-point";
    if (compressed && kind->photometric == PHOTOMETRIC_YCBCR && kind->samples == 1)
        return "compressed YCbCr with one sample";
    return NULL;
}

static int read_storage(struct tiff_layout *layout, const struct kind *kind, struct error *err)
{
    uint64_t order = tiff_value(layout, TIFFTAG_FILLORDER, FILLORDER_MSB2LSB);
    bool grey16 = kind->bits == 16 && kind->photometric == PHOTOMETRIC_MINISBLACK &&
                  !layout->directory.big_endian;
    bool reversible = kind->format == SAMPLEFORMAT_UINT && AMONG(kind->samples, 1, 3) &&
                      kind->photometric <= PHOTOMETRIC_PALETTE && (kind->bits <= 8 || grey16);
    layout->bits_reversed = order == FILLORDER_LSB2MSB;
    if (order != FILLORDER_MSB2LSB && !(layout->bits_reversed && reversible))
        return error_set(err, ERROR_SAMPLE, "cannot decode a TIFF with this fill order" CONVERT);
    bool big_endian = layout->compression == COMPRESSION_NONE
                          ? layout->directory.big_endian
                          : __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;
    int size = (int)kind->bits / 8;
    for (int c = 0; c < 4 && size > 0; c++)
        layout->packing.at[c] = (uint8_t)(c * size + (big_endian ? 0 : size - 1));
    layout->samples = (int)kind->samples;
    layout->sample_bits = (int)kind->bits;
    layout->packing.bits = layout->samples * layout->sample_bits;
    layout->photometric = (unsigned)kind->photometric;
    return 0;
}

static int read_pixel_format(struct tiff_layout *layout, struct error *err)
{
    bool separate = tiff_value(layout, TIFFTAG_PLANARCONFIG, 1) == PLANARCONFIG_SEPARATE;
    struct kind kind = read_kind(layout, separate);
    int model = choose_model(&kind, layout->directory.big_endian);
    if (model < 0)
        return refuse_kind(&kind, err);
    /* libtiff calls a fourth sample padding if nothing names it, and Pillow then divides by it. */
    bool divided = separate && layout->compression != COMPRESSION_NONE && model == MODEL_RGB &&
                   kind.samples == 4 && !kind.extras[0];
    layout->packing.model = divided ? MODEL_PREMULTIPLIED : model;
    if (read_storage(layout, &kind, err) < 0)
        return -1;
    const char *misread = find_misread(layout, &kind, separate);
    if (misread)
        return error_set(err, ERROR_SAMPLE, "cannot decode a TIFF with %s" CONVERT, misread);
    layout->planes = separate ? layout->samples : 1;
    return model == MODEL_INDEXED ? read_palette(layout, &kind, err) : 0;
}

static int read_compression(struct tiff_layout *layout, struct error *err)
{
    uint64_t method = tiff_value(layout, TIFFTAG_COMPRESSION, COMPRESSION_NONE);
    if (!AMONG(method, COMPRESSION_NONE, COMPRESSION_CCITTRLE, COMPRESSION_CCITTFAX3,
               COMPRESSION_CCITTFAX4, COMPRESSION_LZW, COMPRESSION_OJPEG, COMPRESSION_JPEG,
               COMPRESSION_ADOBE_DEFLATE, COMPRESSION_CCITTRLEW, COMPRESSION_PACKBITS,
               COMPRESSION_THUNDERSCAN, COMPRESSION_DEFLATE, COMPRESSION_LZMA, COMPRESSION_ZSTD))
        return error_set(err, ERROR_SAMPLE,
                         "cannot decode a TIFF with compression %" PRIu64
                         ": save it with LZW or Deflate",
                         method);
    layout->compression = (unsigned)method;
    return 0;
}

int tiff_read_layout(struct tiff_layout *layout, struct decoder *decoder, struct error *err)
{
    if (!directory_open(&layout->directory, decoder_bytes(decoder)))
        return ends_in_header("TIFF", err);
    uint64_t width = tiff_value(layout, TIFFTAG_IMAGEWIDTH, UINT64_MAX);
    uint64_t height = tiff_value(layout, TIFFTAG_IMAGELENGTH, UINT64_MAX);
    if (width == UINT64_MAX || height == UINT64_MAX)
        return error_set(err, ERROR_SAMPLE, "the TIFF's directory is missing or damaged");
    if (decoder_set_size(decoder, width, height, err) < 0 || read_compression(layout, err) < 0 ||
        read_pixel_format(layout, err) < 0)
        return -1;
    layout->width = decoder->width;
    layout->height = decoder->height;
    decoder->packing = &layout->packing;
    decoder->narrowed = layout->samples == 1 && AMONG(layout->sample_bits, 12, 16);
    /* Pillow turns a TIFF upright without being asked. */
    decoder->orientation = directory_orientation(&layout->directory);
    if (decoder->orientation == NO_ORIENTATION)
        decoder->orientation =
            xmp_orientation(directory_find(&layout->directory, TIFFTAG_XMLPACKET).values);
    return 0;
}
