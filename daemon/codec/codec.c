#include "daemon/codec/codec.h"

#include <string.h>

#include "daemon/codec/indexed.h"

struct format {
    const char *name;
    size_t offset;
    const char *magic;
    size_t length;
    const struct codec *codec; /* NULL for one that is only named */
};

#define MAGIC(text) (text), sizeof(text) - 1

static const struct format formats[] = {
    {"JPEG", 0, MAGIC("\xff\xd8\xff"), &indexed_codec},
    {"PNG", 0, MAGIC("\x89PNG\r\n\x1a\n"), NULL},
    {"WebP", 8, MAGIC("WEBPVP8"), NULL},
    {"GIF", 0, MAGIC("GIF8"), NULL},
    {"TIFF", 0, MAGIC("II*\0"), NULL},
    {"TIFF", 0, MAGIC("MM\0*"), NULL},
    {"BMP", 0, MAGIC("BM"), NULL},
    {"PGM", 0, MAGIC("P5"), NULL},
    {"PPM", 0, MAGIC("P6"), NULL},
    {"AVIF", 4, MAGIC("ftypavi"), NULL},
    {"HEIC", 4, MAGIC("ftyphei"), NULL},
    {"DICOM", 128, MAGIC("DICM"), NULL},
};

static const struct format *recognise(const uint8_t *data, size_t size)
{
    for (const struct format *format = formats; format < formats + COUNT_OF(formats); format++)
        if (size >= format->offset + format->length &&
            memcmp(data + format->offset, format->magic, format->length) == 0)
            return format;
    return NULL;
}

static const struct codec *choose_codec(const struct decoder *decoder, struct error *err)
{
    if (decoder->fetcher.fetch) /* only an index lets a sample be read in parts */
        return &indexed_codec;
    const struct format *format = recognise(decoder->data, decoder->size);
    if (decoder->size == 0)
        error_format(err, ERROR_SAMPLE, 0, "the file is empty");
    else if (!format)
        error_format(err, ERROR_SAMPLE, 0, "not an image: its first bytes match no known format");
    else if (!format->codec)
        error_format(err, ERROR_SAMPLE, 0, "a %s image, and Stoker reads only JPEG", format->name);
    return format ? format->codec : NULL;
}

int decoder_open(struct decoder *decoder, struct error *err)
{
    if (!(decoder->codec = choose_codec(decoder, err)) || decoder->codec->open(decoder, err) < 0)
        return -1;
    if ((uint64_t)decoder->width * decoder->height > MAX_PIXELS)
        return error_set(err, ERROR_SAMPLE, "%d x %d pixels is over the limit of %d",
                         decoder->width, decoder->height, MAX_PIXELS);
    return 0;
}

int decoder_read(struct decoder *decoder, int halvings, struct rect area, struct row_sink sink,
                 struct error *err)
{
    return decoder->codec->read(decoder, halvings, area, sink, err);
}

void decoder_close(struct decoder *decoder)
{
    if (decoder->codec)
        decoder->codec->close(decoder);
    decoder->codec = NULL;
}
