/* One sample on its way through a transform. Crops, a resize and flips only change a description,
 * so that the decoder is asked for no more than is needed and its rows go straight into the batch.
 * A step that cannot join the description has the pixels made first; the bytes are the same. */
#pragma once

#include "daemon/codec/codec.h"
#include "daemon/pipeline/motion.h"
#include "daemon/pipeline/outputs.h"
#include "kernels/render.h"

/* Memory of the arena that holds an image, or did. */
struct sheet {
    uint8_t *data;
    uint64_t size;
};

/* Packed float32 planes: see values.h. */
struct values {
    float *data;
    const struct values_dsp *dsp;
    bool own; /* they are not another canvas's */
};

/* A crop whose place is reported, so that a later flip has to mirror it. */
struct framing {
    int64_t *top_left; /* or NULL */
    struct size spare; /* what the crop has left out */
};

struct canvas {
    struct arena *arena;
    const struct dsp *dsp;
    struct decoder *decoder; /* the source, until it has been read; then `pixels` is */
    int most_halvings;       /* that it may be asked for */
    struct planes pixels;
    struct values values; /* the source in place of `pixels`, once there are any */
    int left, top;        /* where the geometry's input begins in the source */
    struct geometry geometry;
    struct sheet own;   /* where `pixels` lie, unless they are another canvas's */
    struct sheet spare; /* what canvas_new_pixels() gives next, if it is large enough */

    struct size original;        /* of the decoded image */
    const struct pieces *pieces; /* for a step that has an output of its own */
    struct follower *follower;   /* the sample's targets, or NULL */
    struct framing framing;
    enum library library; /* of the step that is running */

    struct recording *recording; /* in a batch that the GPU finishes: see recording.h */
    bool on_gpu;                 /* there are no pixels here, and steps must be recorded */
};

struct resampling {
    enum filter filter;
    enum resizer resizer;
};

struct border {
    int left, top, right, bottom;
    enum pad_mode mode;
    uint8_t fill[3];
    bool fills_masks; /* see struct motion */
    int mask_fill;
};

/* The decoder is open. With `may_reduce`, it may do a part of the first resize, which is not exact.
 */
void canvas_init(struct canvas *canvas, struct decoder *decoder, bool may_reduce);

/* Starts afresh on pixels that are someone else's, and stay as they are while it is in use. */
void canvas_adopt(struct canvas *canvas, struct planes pixels);

/* Starts a description that changes nothing, on a source of this size. */
void canvas_reset(struct canvas *canvas, int width, int height);

static inline struct size canvas_size(const struct canvas *canvas)
{
    return (struct size){canvas->geometry.window.width, canvas->geometry.window.height};
}

/* How often the decoder will halve the image, if it is read now. */
int canvas_halvings(const struct canvas *canvas);

/* Whether an image may have this size. */
int canvas_check_size(int64_t width, int64_t height, struct error *err);

/* Where a central crop begins: Python's round(spare / 2), which takes a half to the even side. */
static inline int central_start(int spare)
{
    return spare / 2 + (spare % 4 == 3);
}

/* These four take the targets along. The area lies inside the canvas. */
void canvas_crop(struct canvas *canvas, struct rect area);
void canvas_flip(struct canvas *canvas, bool horizontal);
int canvas_resize(struct canvas *canvas, int64_t width, int64_t height,
                  struct resampling resampling, struct error *err);
int canvas_pad(struct canvas *canvas, const struct border *border, struct error *err);

/* Any other step that moves pixels says how. */
void canvas_moved(struct canvas *canvas, struct motion motion);

/* The image, to be changed in place. It is packed: three planes one after the other, whose stride
 * is their width, with ROW_SLACK after the last. A grey image has three equal ones. */
int canvas_pixels(struct canvas *canvas, struct planes *pixels, struct error *err);

/* The image, only to be read: three planes with any stride. This copies less often. */
int canvas_peek(struct canvas *canvas, struct planes *pixels, struct error *err);

/* Packed planes for a step that cannot work in place. It gets the image first, then these, and
 * calls canvas_replace() once it has filled them. Any other memory is the arena's to give. */
int canvas_new_pixels(struct canvas *canvas, int64_t width, int64_t height, struct planes *pixels,
                      struct error *err);
void canvas_replace(struct canvas *canvas, const struct planes *pixels);

/* A second canvas with the same image and no targets. The first must stay as it is while the second
 * is in use, and needs none of the memory that the second takes from the arena. */
int canvas_fork(struct canvas *canvas, struct canvas *fork, struct error *err);

/* Writes the sample. This uses the canvas up. */
int canvas_store(struct canvas *canvas, const struct store *store, void *out, struct error *err);
