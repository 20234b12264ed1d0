/* CMYK to RGB as Pillow converts it: by multiplication, with no colour profile. */
#pragma once

#include <stdint.h>

/* `cmyk` is inverted, as Adobe stores it in JPEG files: 255 is no ink. */
static inline void split_inverted_cmyk(const uint8_t *cmyk, int width, uint8_t *const rgb[3])
{
    for (int x = 0; x < width; x++, cmyk += 4)
        for (int c = 0; c < 3; c++)
            rgb[c][x] = (uint8_t)((cmyk[c] * cmyk[3] + 127) / 255);
}
