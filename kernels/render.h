/* Resize, window, flip, normalise and store, fused: rows go in as a decoder makes them and reach
 * the batch while they are still in cache. The levels are Pillow's, or torch's.
 *
 * A render lives in its caller's scratch memory and belongs to one thread. It needs no clean-up,
 * and may be abandoned at any row. */
#pragma once

#include "kernels/dsp.h"
#include "kernels/image.h"
#include "kernels/store.h"
#include "kernels/taps.h"

/* Every side is from 1 to MAX_SIDE. */
struct geometry {
    int in_width, in_height;
    int width, height; /* after the resize; equal to in_* means no resize */
    enum filter filter;
    struct rect window;  /* the part of the resized image that is kept; inside it */
    bool flip_x, flip_y; /* applied last */
    enum resizer resizer;
};

struct render;

static inline bool geometry_resizes(const struct geometry *g)
{
    return g->width != g->in_width || g->height != g->in_height;
}

/* Only the first has its flip. */
struct axis geometry_across(const struct geometry *g);
struct axis geometry_down(const struct geometry *g);

/* Which pass of the resize comes first. */
bool geometry_down_first(const struct geometry *g);

/* The input pixels that the window depends on. */
struct rect geometry_footprint(const struct geometry *g);

/* The scratch bytes that render_begin needs: a multiple of 64. */
size_t render_size(const struct geometry *g, int channels);

/* `scratch` is 64-byte aligned and may hold anything. `channels` is 3, or 1 for grey. `out` takes
 * window.height x window.width x store_channels() elements, is aligned to one of them, and is
 * never read. `dsp` and `store` must outlive the render; `g` need not. */
struct render *render_begin(void *scratch, const struct dsp *dsp, const struct geometry *g,
                            int channels, const struct store *store, void *out);

/* Takes exactly the footprint, as strips of any height, top to bottom. The output is complete, and
 * any stores that bypass the cache are fenced, when the last row has been given. */
void render_rows(struct render *render, const struct planes *strip);
