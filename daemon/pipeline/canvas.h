/* One sample on its way through a transform. Crops, a resize and flips only change a description,
 * so that the decoder is asked for no more than is needed and its rows go straight into the batch.
 * A step that cannot join the description has the pixels made first; the bytes are the same. */
#pragma once

#include "daemon/codec/codec.h"
#include "kernels/pad.h"
#include "kernels/render.h"

struct canvas {
    struct arena *arena;
    const struct dsp *dsp;
    struct decoder *decoder; /* the source, until it has been read; then `pixels` is */
    int most_halvings;       /* that it may be asked for */
    struct planes pixels;
    int left, top; /* where the geometry's input begins in the source */
    struct geometry geometry;
};

struct size {
    int width, height;
};

struct resampling {
    enum filter filter;
    enum pass_order pass_order;
};

struct border {
    int left, top, right, bottom;
    enum pad_mode mode;
    uint8_t fill[3];
};

/* The decoder is open. With `reduce`, it may do a part of the first resize, which is not exact. */
void canvas_init(struct canvas *canvas, struct decoder *decoder, bool reduce);

static inline struct size canvas_size(const struct canvas *canvas)
{
    return (struct size){canvas->geometry.window.width, canvas->geometry.window.height};
}

/* The area lies inside the canvas. */
void canvas_crop(struct canvas *canvas, struct rect area);
void canvas_flip(struct canvas *canvas, bool horizontal);
int canvas_resize(struct canvas *canvas, int64_t width, int64_t height,
                  struct resampling resampling, struct error *err);
int canvas_pad(struct canvas *canvas, const struct border *border, struct error *err);

/* Writes the sample. This uses the canvas up. */
int canvas_store(struct canvas *canvas, const struct store *store, void *out, struct error *err);
