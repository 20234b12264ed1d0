/* Recognises an image by its content, and decodes a part of it. A file is bad (ERROR_SAMPLE) when
 * Pillow refuses it or it passes a limit, whichever part is asked for. */
#pragma once

#include "daemon/system/arena.h"
#include "kernels/dsp.h"
#include "kernels/image.h"

#define MAX_FILE_SIZE (2 * GIB)
#define MAX_PIXELS 178956970 /* where Pillow stops too */

struct decoder {
    /* Set by the caller. The data has ROW_SLACK readable bytes after it. */
    const uint8_t *data;
    size_t size;
    struct arena *arena;
    const struct dsp *dsp;

    /* Set by decoder_open(). */
    int width, height, channels;
    const struct codec *codec;
    void *state; /* the codec's own */
};

struct codec {
    int (*open)(struct decoder *decoder, struct error *err);
    int (*read)(struct decoder *decoder, struct rect area, struct row_sink sink, struct error *err);
    void (*close)(struct decoder *decoder); /* also after a failed open */
};

int decoder_open(struct decoder *decoder, struct error *err);

/* Gives the sink exactly `area`. Once per decoder. */
int decoder_read(struct decoder *decoder, struct rect area, struct row_sink sink,
                 struct error *err);

/* Call it whether or not decoder_open() succeeded, before the arena is rewound. */
void decoder_close(struct decoder *decoder);
