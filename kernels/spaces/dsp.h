/* The kernels of Albumentations' colour and noise operations. Each takes a run of `count` pixels in
 * three planes, changes them in place unless it has an `out`, and touches nothing outside the run.
 */
#pragma once

#include <stddef.h>

#include "kernels/spaces/lab.h"

#define POISSON_TERMS 8

struct iso_noise {
    float turn; /* of the hue, in sixths, for each unit of normal noise; at most 1 */
    float lift; /* of the lightness, for each threshold that the uniform noise reaches */
    float thresholds[POISSON_TERMS];
};

/* A row of CLAHE. Pixel x takes the word at tables[offsets[x] + level], whose bytes from the lowest
 * are its new level in the tiles to its upper left, upper right, lower left and lower right. */
struct tile_mix {
    const uint32_t *tables;
    const int32_t *offsets;
    const float *rightward; /* the weight of the right tiles, for each pixel */
    float downward;
};

struct spaces_dsp {
    /* `out` may be one of `rgb`. */
    void (*gray)(uint8_t *const rgb[3], uint8_t *out, size_t count);
    /* The weights of a level and of its pixel's grey are within 1e6 of 0. */
    void (*saturate)(uint8_t *const rgb[3], size_t count, float factor, float rest);
    void (*shift_hsv)(uint8_t *const rgb[3], size_t count, struct hsv_shift shift);

    void (*to_ycc)(uint8_t *const planes[3], size_t count);
    void (*from_ycc)(uint8_t *const planes[3], size_t count);
    void (*to_lab)(uint8_t *const planes[3], size_t count, const struct lab_tables *tables);
    void (*from_lab)(uint8_t *const planes[3], size_t count, const struct lab_tables *tables);
    void (*mix_tiles)(uint8_t *levels, size_t count, struct tile_mix mix);

    /* Adds mean + deviation * noise, cut to a whole number towards 0. */
    void (*add_noise)(uint8_t *levels, size_t count, const float *noise, float mean,
                      float deviation);
    /* Of each pixel's greatest level plus its least: adds to the total and to that of the squares.
     */
    void (*lightness_moments)(uint8_t *const rgb[3], size_t count, uint64_t moments[2]);
    void (*add_iso_noise)(uint8_t *const rgb[3], size_t count, const float *normal,
                          const float *uniform, const struct iso_noise *noise);
};

/* `cpu` is cpu_detect(), or fewer of its flags. */
void spaces_dsp_init(struct spaces_dsp *dsp, unsigned cpu);

/* Vector kernels leave the end of a run to these. */
extern const struct spaces_dsp spaces_dsp_c;

/* The three planes from pixel `at` on. */
#define PLANES_FROM(planes, at) \
    ((uint8_t *const[3]){(planes)[0] + (at), (planes)[1] + (at), (planes)[2] + (at)})

void spaces_dsp_init_avx2(struct spaces_dsp *dsp);
void spaces_dsp_init_avx512(struct spaces_dsp *dsp);
