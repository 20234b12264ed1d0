/* Kernels that change levels and move no pixel. Each takes a run of `count` levels, such as a whole
 * packed plane, with no alignment. It touches nothing outside the run. */
#pragma once

#include "kernels/color/arithmetic.h"

struct color_dsp {
    /* `out` may be `in`. */
    void (*look_up)(const uint8_t *in, uint8_t *out, size_t count, const uint8_t table[256]);

    /* Adds to `counts`. */
    void (*histogram)(const uint8_t *levels, size_t count, uint32_t counts[256]);

    /* Widens `range`, a least and a greatest level, to hold the run. */
    void (*extremes)(const uint8_t *levels, size_t count, uint8_t range[2]);

    uint64_t (*sum)(const uint8_t *levels, size_t count);

    /* fold_level() of each. */
    void (*fold)(uint8_t *levels, size_t count, int threshold, uint8_t mask);

    /* Pillow's convert("L"), or with `tensor` torchvision's own. `out` may be one of `rgb`. */
    void (*luma)(uint8_t *const rgb[3], uint8_t *out, size_t count, bool tensor);

    /* levels[i] = blend_level(blend, base[i], levels[i]). With BLEND_PILLOW that is
     * Image.blend(base, levels, factor). */
    void (*blend)(uint8_t *levels, const uint8_t *base, size_t count, struct blend blend);

    /* turn_hue() and turn_tensor_hue() of each pixel. */
    void (*hue)(uint8_t *const rgb[3], size_t count, uint8_t steps);
    void (*tensor_hue)(uint8_t *const rgb[3], size_t count, float turn);

    /* smooth_level() of each, for which it also reads their neighbours. */
    void (*smooth)(const uint8_t *in, ptrdiff_t stride, uint8_t *out, size_t count);
};

/* `cpu` is cpu_detect(), or fewer of its flags. */
void color_dsp_init(struct color_dsp *dsp, unsigned cpu);

/* The others leave it what does not fill a vector. */
extern const struct color_dsp color_dsp_c;

void color_dsp_init_avx2(struct color_dsp *dsp);
void color_dsp_init_avx512(struct color_dsp *dsp);
void color_dsp_init_neon(struct color_dsp *dsp);
