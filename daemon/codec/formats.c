#include "daemon/codec/formats.h"

#include "daemon/codec/indexed.h"
#include "daemon/codec/raster.h"

#define MAGIC(text) (text), sizeof(text) - 1

static const struct {
    const char *name;
    const struct codec *codec;
} formats[FORMAT_COUNT] = {
    [FORMAT_JPEG] = {"JPEG", &indexed_codec}, [FORMAT_PNG] = {"PNG", &png_codec},
    [FORMAT_WEBP] = {"WebP", &webp_codec},    [FORMAT_GIF] = {"GIF", &gif_codec},
    [FORMAT_TIFF] = {"TIFF", &tiff_codec},    [FORMAT_BMP] = {"BMP", &bmp_codec},
    [FORMAT_PNM] = {"PNM", &pnm_codec},
};

static const struct signature {
    size_t offset;
    const char *magic;
    size_t length;
    enum format format;
} signatures[] = {
    {0, MAGIC("\xff\xd8\xff"), FORMAT_JPEG},
    {0, MAGIC("\x89PNG\r\n\x1a\n"), FORMAT_PNG},
    {8, MAGIC("WEBPVP8"), FORMAT_WEBP},
    {0, MAGIC("GIF87a"), FORMAT_GIF},
    {0, MAGIC("GIF89a"), FORMAT_GIF},
    {0, MAGIC("II*\0"), FORMAT_TIFF},
    {0, MAGIC("II\0*"), FORMAT_TIFF},
    {0, MAGIC("II+\0"), FORMAT_TIFF},
    {0, MAGIC("MM\0*"), FORMAT_TIFF},
    {0, MAGIC("MM*\0"), FORMAT_TIFF},
    {0, MAGIC("MM\0+"), FORMAT_TIFF},
    {0, MAGIC("BM"), FORMAT_BMP},
    {0, MAGIC("P1"), FORMAT_PNM},
    {0, MAGIC("P2"), FORMAT_PNM},
    {0, MAGIC("P3"), FORMAT_PNM},
    {0, MAGIC("P4"), FORMAT_PNM},
    {0, MAGIC("P5"), FORMAT_PNM},
    {0, MAGIC("P6"), FORMAT_PNM},
};

#define CONVERT ", which Stoker does not read: convert it to PNG or JPEG"
#define DOWNLOAD ", not an image: the download failed, so fetch the file again or remove it"
#define UNPACK ", not an image: unpack it"

static const struct stranger {
    size_t offset;
    const char *magic;
    size_t length;
    const char *message;
} strangers[] = {
    {4, MAGIC("ftypavi"), "an AVIF image" CONVERT},
    {4, MAGIC("ftyphei"), "a HEIC image" CONVERT},
    {4, MAGIC("ftyphev"), "a HEIC image" CONVERT},
    {4, MAGIC("ftypmif1"), "a HEIC or AVIF image" CONVERT},
    {4, MAGIC("ftypmsf1"), "a HEIC or AVIF image" CONVERT},
    {4, MAGIC("ftyp"), "an MP4 or QuickTime video, not an image: extract its frames"},
    {128, MAGIC("DICM"), "a DICOM file" CONVERT},
    {4, MAGIC("jP  \r\n\x87\n"), "a JPEG 2000 image" CONVERT},
    {0, MAGIC("\xff\x4f\xff\x51"), "a JPEG 2000 image" CONVERT},
    {4, MAGIC("JXL \r\n\x87\n"), "a JPEG XL image" CONVERT},
    {0, MAGIC("\xff\x0a"), "a JPEG XL image" CONVERT},
    {0, MAGIC("II\xbc"), "a JPEG XR image" CONVERT},
    {0, MAGIC("8BPS"), "a Photoshop image" CONVERT},
    {0, MAGIC("\x76\x2f\x31\x01"), "an OpenEXR image" CONVERT},
    {0, MAGIC("#?RADIANCE"), "a Radiance HDR image" CONVERT},
    {0, MAGIC("qoif"), "a QOI image" CONVERT},
    {0, MAGIC("DDS "), "a DDS texture" CONVERT},
    {0, MAGIC("\0\0\1\0"), "an ICO icon" CONVERT},
    {0, MAGIC("icns"), "an ICNS icon" CONVERT},
    {0, MAGIC("\x0a\x05\x01"), "a PCX image" CONVERT},
    {0, MAGIC("\x0a\x02\x01"), "a PCX image" CONVERT},
    {0, MAGIC("\x01\xda"), "an SGI image" CONVERT},
    {0, MAGIC("\x59\xa6\x6a\x95"), "a Sun raster image" CONVERT},
    {0, MAGIC("SIMPLE  ="), "a FITS image" CONVERT},
    {0, MAGIC("/* XPM */"), "an XPM image" CONVERT},
    {0, MAGIC("P7\n"), "a PAM image" CONVERT},
    {0, MAGIC("Pf\n"), "a PFM image" CONVERT},
    {0, MAGIC("PF\n"), "a PFM image" CONVERT},
    {0, MAGIC("<svg"), "an SVG drawing" CONVERT},
    {0, MAGIC("%PDF"), "a PDF document" CONVERT},
    {0, MAGIC("%!PS"), "a PostScript document" CONVERT},
    {0, MAGIC("\x93NUMPY"), "a NumPy array" CONVERT},
    {0, MAGIC("<?xml"), "an XML document or SVG drawing" CONVERT},
    {0, MAGIC("<!DOCTYPE"), "a web page" DOWNLOAD},
    {0, MAGIC("<!doctype"), "a web page" DOWNLOAD},
    {0, MAGIC("<html"), "a web page" DOWNLOAD},
    {0, MAGIC("version https://git-lfs"), "a Git LFS pointer, not an image: run `git lfs pull`"},
    {0, MAGIC("\0\5\x16\7"), "macOS metadata (AppleDouble), not an image: remove it"},
    {0, MAGIC("PK\3\4"), "a ZIP archive" UNPACK},
    {0, MAGIC("\x1f\x8b"), "gzip data" UNPACK},
};

static bool has_magic(struct bytes file, size_t offset, const char *magic, size_t length)
{
    struct bytes rest = bytes_from(file, offset);
    return bytes_skip_prefix(&rest, magic, length);
}

static const char *describe(struct bytes file)
{
    if (file.size == 0)
        return "the file is empty";
    for (const struct stranger *s = strangers; s < strangers + COUNT_OF(strangers); s++)
        if (has_magic(file, s->offset, s->magic, s->length))
            return s->message;
    if (has_magic(file, file.size - MIN(file.size, 18), MAGIC("TRUEVISION-XFILE")))
        return "a TGA image" CONVERT;
    return "not an image: its first bytes match no known format (Stoker reads JPEG, PNG, WebP, "
           "GIF, TIFF, BMP, PPM, PGM and PBM)";
}

const struct codec *recognise_format(struct decoder *decoder, struct error *err)
{
    struct bytes file = decoder_bytes(decoder);
    for (const struct signature *s = signatures; s < signatures + COUNT_OF(signatures); s++)
        if (has_magic(file, s->offset, s->magic, s->length)) {
            decoder->format = s->format;
            return formats[s->format].codec;
        }
    error_format(err, ERROR_SAMPLE, 0, "%s", describe(file));
    return NULL;
}

const char *format_name(enum format format)
{
    return formats[format].name;
}
