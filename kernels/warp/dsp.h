/* The kernels of Pillow's and torchvision's warps. A run of output pixels is first projected into
 * the input, then located among its pixels, and then sampled. */
#pragma once

#include <stdalign.h>

#include "kernels/image.h"
#include "kernels/warp/arithmetic.h"

#define WARP_RUN 256  /* the most pixels in a run */
#define WARP_MARGIN 2 /* pixels on each side of the quads */

/* A kernel may work on up to 7 more of these than it is asked for, and they hold any bits. */
struct spots {
    alignas(32) double x[WARP_RUN];
    double y[WARP_RUN];
    int32_t place[WARP_RUN];
};

/* An image with four bytes a pixel, so that one load fetches neighbours in all channels. The fourth
 * is 1 for the image, and 0 for a black margin. */
struct quads {
    const uint32_t *pixels; /* by place, WARP_OUTSIDE included */
    struct lattice lattice;
    bool fades; /* see warp_fade(); without it the image fades into black */
};

/* Writes `count` quads, and perhaps up to 7 more. Their fourth bytes mean nothing. */
typedef void warp_sampler(const struct quads *quads, const struct spots *spots, int count,
                          uint32_t *out);

struct warp_dsp {
    /* Reads and writes exactly `width` pixels. */
    void (*pack)(const uint8_t *const in[3], int width, uint32_t *out);
    void (*split_rgbx)(const uint8_t *rgbx, int width, uint8_t *r, uint8_t *g, uint8_t *b);

    /* The centres of `count` pixels from (x, y) to the right. */
    void (*project)(const struct projection *projection, int x, int y, int count,
                    struct spots *spots);
    /* warp_locate() for each. Coordinates outside become anything. */
    void (*locate)(enum warp_rule rule, const struct lattice *lattice, int count,
                   struct spots *spots);
    /* warp_locate_fixed() along a line. The sums wrap around. */
    void (*locate_fixed)(const struct lattice *lattice, const uint32_t start[2],
                         const uint32_t step[2], int count, struct spots *spots);

    warp_sampler *sample[WARP_RULES];
};

void warp_dsp_init(struct warp_dsp *dsp, unsigned cpu);
void warp_dsp_init_avx2(struct warp_dsp *dsp);
