/* Recognises an image by its content, and decodes a part of it. A file is bad (ERROR_SAMPLE) when
 * Pillow refuses it or it passes a limit, whichever part is asked for. */
#pragma once

#include "daemon/codec/tally.h"
#include "daemon/system/arena.h"
#include "kernels/dsp.h"
#include "kernels/image.h"

#define MAX_FILE_SIZE (2 * GIB)
#define MAX_PIXELS 178956970 /* where Pillow stops too */

/* Changes whenever a note would mean something else. */
#define NOTE_VERSION (100 + JPEG_INDEX_VERSION)

enum format {
    FORMAT_JPEG,
    FORMAT_PNG,
    FORMAT_WEBP,
    FORMAT_GIF,
    FORMAT_TIFF,
    FORMAT_BMP,
    FORMAT_PNM,
    FORMAT_COUNT,
};

/* The values are those of Color in stoker.proto. */
enum color {
    COLOR_RGB,
    COLOR_BGR,
    COLOR_GRAY,
};

/* Zeroed, these give Pillow's convert("RGB"). */
struct decode_options {
    enum color color;
    bool exif_orientation; /* as ImageOps.exif_transpose() */
    bool accept_truncated; /* as ImageFile.LOAD_TRUNCATED_IMAGES */
};

/* What a codec has learnt about a sample, for the caller to keep until the next visit. */
struct note {
    uint8_t *data; /* in the arena */
    uint32_t size; /* 0 for none */
};

/* Reads a part of the sample into the arena, or returns NULL. */
struct fetcher {
    const uint8_t *(*fetch)(void *context, size_t offset, size_t size, struct error *err);
    void *context;
};

struct decoder {
    /* Set by the caller. The data has ROW_SLACK readable bytes after it. */
    const uint8_t *data;
    size_t size;
    struct note note;       /* from an earlier visit; decoder_open() may make one */
    struct fetcher fetcher; /* if set, `data` holds only the sample's decoder_head_size() */
    struct arena *arena;
    const struct dsp *dsp;
    const struct jpeg_dsp *jpeg; /* NULL leaves every JPEG to libjpeg-turbo */
    struct decode_options options;
    /* A first visit may leave its pass over the file to decoder_read(), which saves decoding the
     * area twice. The caller must then use decoder_check(). */
    bool checks_late;

    /* Set by decoder_open(). */
    int width, height, channels;
    int most_halvings; /* that decoder_read() can do */
    enum decode_path path;
    enum jpeg_status declined; /* why the indexed decoder would not take a JPEG, or JPEG_OK */
    bool note_is_new;
    bool unchecked; /* that pass is yet to come */
    enum format format;
    bool narrowed; /* its grey levels lose their low bits, where Pillow would clip them */

    /* Between decoder_open() and the codec, which sets the size as it is stored. */
    const struct codec *codec;
    void *state;                   /* the codec's own */
    const struct packing *packing; /* set in place of `channels` by a codec that paints */
    int orientation;               /* the one to apply, by EXIF's numbers, or 0 */
    int stored_channels;

    /* Set with a failure to open or read: the note does not fit the data, or a late check has
     * declined it. It may well be good: start again with no note, and without `checks_late`. */
    bool stale;
};

struct raster;

/* A codec either reads just an area, or paints the whole image on a raster that keeps one. */
struct codec {
    int (*open)(struct decoder *decoder, struct error *err);
    int (*read)(struct decoder *decoder, int halvings, struct rect area, struct row_sink sink,
                struct error *err);
    int (*paint)(struct decoder *decoder, struct raster *raster, struct error *err);
    void (*close)(struct decoder *decoder); /* also after a failed open; may be NULL */
};

/* No note on a sample of `size` bytes is larger. */
static inline size_t note_limit(size_t size)
{
    return size / 16 + 64;
}

bool note_has_index(struct note note);

/* How many of a sample's first bytes are enough to open it, given this note. */
size_t decoder_head_size(struct note note, size_t size);

int decoder_open(struct decoder *decoder, struct error *err);

/* Gives the sink exactly `area` of the image, after its sides have been halved (rounding up) so
 * many times. Once per decoder. */
int decoder_read(struct decoder *decoder, int halvings, struct rect area, struct row_sink sink,
                 struct error *err);

/* Makes the pass that `checks_late` has put off, if nothing has read the image. */
int decoder_check(struct decoder *decoder, struct error *err);

/* Call it whether or not decoder_open() succeeded, before the arena is rewound. */
void decoder_close(struct decoder *decoder);
