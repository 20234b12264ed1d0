/* OpenCV's interpolations, as its resizes and warps share them. */
#pragma once

#include <stdint.h>

/* The values are those of cv2.INTER_*. */
enum cv_filter {
    CV_NEAREST,
    CV_LINEAR,
    CV_CUBIC,
    CV_AREA,
    CV_LANCZOS4,
    CV_LINEAR_EXACT,
    CV_NEAREST_EXACT,
};

#define CV_CUBIC_A (-0.75f)

/* The weights of inputs -1 to 2 for a place `x` between inputs 0 and 1. A macro, so that it takes
 * vectors too. */
#define CV_CUBIC_WEIGHTS(x, weights)                                                   \
    do {                                                                               \
        __typeof__(x) rest_ = 1.0f - (x);                                              \
        (weights)[0] = CV_CUBIC_A * (x)*rest_ * rest_;                                 \
        (weights)[3] = CV_CUBIC_A * (x) * (x)*rest_;                                   \
        (weights)[1] = ((CV_CUBIC_A + 2) * (x) - (CV_CUBIC_A + 3)) * (x) * (x) + 1.0f; \
        (weights)[2] = 1.0f - (weights)[0] - (weights)[1] - (weights)[3];              \
    } while (0)

/* The same for inputs -3 to 4. */
void cv_lanczos_weights(float x, float weights[8]);

/* The nearest level, ties to even. */
static inline uint8_t cv_level(float value)
{
    float clipped = value < 0 ? 0 : value > 255 ? 255 : value;
    return (uint8_t)(clipped + 0x1p23f - 0x1p23f);
}
