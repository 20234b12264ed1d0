/* A turn of the hue, one pixel at a time: the specification that every faster version must equal.
 *
 * The circle has six sectors. In each, one channel is the greatest, one the least, and the middle
 * one rises (in even sectors) or falls between them. */
#pragma once

#include "kernels/color/arithmetic.h"

ANYWHERE void hue_arrange(uint8_t rgb[3], int sector, uint8_t most, uint8_t middle, uint8_t least)
{
    int first = sector / 2;
    uint8_t leading = sector % 2 ? middle : most, following = sector % 2 ? most : middle;
    for (int c = 0; c < 3; c++)
        rgb[c] = c == first % 3 ? leading : c == (first + 1) % 3 ? following : least;
}

/* Pillow's hue is the floor of 255ths of the circle, which it works out in floats. They matter only
 * where a colour lies exactly on a step: then some steps come out one short, whatever the colour.
 * Step h is one of those if [h / 128][h % 16] has bit h / 16 % 8. */
ANYWHERE_TABLE uint8_t hue_short_steps[2][16] = {{0x42, 0x03, 0x03, 0x03, 0x43, 0x03, 0x03, 0x03,
                                                  0x63, 0x03, 0x03, 0x03, 0x23, 0x03, 0x03, 0x03},
                                                 {0x08, 0x3f, 0x00, 0x03, 0x00, 0x1f, 0x00, 0x01,
                                                  0x08, 0x1f, 0x00, 0x01, 0x00, 0x1f, 0x00, 0x01}};

ANYWHERE int hue_step(int r, int g, int b, int most, int chroma)
{
    int sixths = r == most   ? g - b + (g < b ? 6 * chroma : 0)
                 : g == most ? b - r + 2 * chroma
                             : r - g + 4 * chroma;
    int step = 85 * sixths / (2 * chroma);
    bool exact = 85 * sixths % (2 * chroma) == 0;
    return step - (exact && hue_short_steps[step / 128][step % 16] >> step / 16 % 8 & 1);
}

/* Through Pillow's 8-bit HSV and back, with `steps` added modulo 256. */
ANYWHERE void turn_hue(uint8_t rgb[3], uint8_t steps)
{
    int r = rgb[0], g = rgb[1], b = rgb[2];
    int most = r > g ? r : g, least = r > g ? g : r;
    most = b > most ? b : most;
    least = b < least ? b : least;
    if (most == least)
        return;
    int depth = most * (255 * (most - least) / most); /* value times saturation */
    int step = (hue_step(r, g, b, most, most - least) + steps) % 256;
    int slope = 2 * (step % 85) - 85, drop = depth * (slope < 0 ? -slope : slope);
    hue_arrange(rgb, 2 * step / 85, most, most - (drop + 85 * 255 / 2) / (85 * 255),
                most - (depth + 127) / 255);
}

#define TENSOR_UNIT ((float)(1.0 / 255))
#define TENSOR_SIXTH ((float)(1.0 / 6))
#define TENSOR_SCALE 255.999F

/* Through torchvision's HSV in float32, with `turn` of a circle added. */
ANYWHERE void turn_tensor_hue(uint8_t rgb[3], float turn)
{
    float r = (float)rgb[0] * TENSOR_UNIT, g = (float)rgb[1] * TENSOR_UNIT,
          b = (float)rgb[2] * TENSOR_UNIT;
    float most = r > g ? r : g, least = r > g ? g : r;
    most = b > most ? b : most;
    least = b < least ? b : least;
    if (most == least)
        return;
    float chroma = most - least, saturation = chroma / most, pale = 1 - saturation;
    float red = (most - r) / chroma, green = (most - g) / chroma, blue = (most - b) / chroma;
    float hue = r == most ? blue - green : g == most ? red + 2 - blue : green + 4 - red;
    hue = hue * TENSOR_SIXTH + 1;
    hue = hue - floorf(hue) + turn;
    hue = (hue - floorf(hue)) * 6;
    int sector = (int)hue;
    float along = saturation * (hue - (float)sector);
    float middle = sector % 2 ? 1 - along : along + pale;
    hue_arrange(rgb, sector, (uint8_t)(most * TENSOR_SCALE),
                (uint8_t)(middle * most * TENSOR_SCALE), (uint8_t)(pale * most * TENSOR_SCALE));
}
