/* Whole images through Pillow's Image.transform, or torchvision's sampling of a tensor. */
#pragma once

#include "kernels/warp/dsp.h"

struct warp_style {
    struct warp_dsp dsp;
    enum warp_rule rule;
    uint8_t fill[3];
    bool fades; /* see struct quads */
};

/* Where each output pixel comes from. */
struct warp_map {
    struct projection projection;
    /* If not NULL, these take its place: for each pixel, row after row, how far to the right and
     * how far down its source lies. */
    const float *shifts[2];
};

/* For an output of this size. */
struct warp_steps warp_choose_steps(enum warp_rule rule, const struct warp_map *map, int width,
                                    int height);

/* Whether it moves the image by whole pixels, so that every rule copies them. */
bool warp_only_shifts(const struct warp_map *map);

/* The bytes that a warp of this input needs, or 0 if it has too many pixels for their places. */
size_t warp_scratch_size(int width, int height);

/* Both images have three channels. `scratch` is aligned for pixels of four bytes. */
void warp_image(const struct warp_style *style, const struct warp_map *map, const struct planes *in,
                const struct planes *out, void *scratch);

/* The places that torchvision takes row `y` of a mask from, which is `width` pixels long. */
void warp_mask_row(const struct warp_dsp *dsp, const struct warp_map *map,
                   const struct lattice *from, int y, int width, int32_t *places);
