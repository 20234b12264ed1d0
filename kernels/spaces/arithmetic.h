/* One pixel through OpenCV's colour spaces. Where OpenCV computes in floats, the order of the
 * operations and the fused ones are those of its AVX2 code. */
#pragma once

#include <math.h>
#include <stdint.h>

#include "kernels/opencv/filters.h"

static inline int within(int value, int least, int most)
{
    return value < least ? least : value > most ? most : value;
}

/* Drops `bits` of a fixed-point number, rounding halves up. */
static inline int descale(int value, int bits)
{
    return (value + (1 << (bits - 1))) >> bits;
}

static inline int greatest_of(const int rgb[3])
{
    int most = rgb[0] > rgb[1] ? rgb[0] : rgb[1];
    return most > rgb[2] ? most : rgb[2];
}

static inline int least_of(const int rgb[3])
{
    int least = rgb[0] < rgb[1] ? rgb[0] : rgb[1];
    return least < rgb[2] ? least : rgb[2];
}

/* ---- Grey and YCrCb ---- */

enum {
    GRAY_BITS = 15,
    GRAY_RED = 9798,
    GRAY_GREEN = 19235,
    GRAY_BLUE = 3735,

    YCC_BITS = 14,
    Y_OF_RED = 4899,
    Y_OF_GREEN = 9617,
    Y_OF_BLUE = 1868,
    CR_OF_RED = 11682,
    CB_OF_BLUE = 9241,
    RED_OF_CR = 22987,
    GREEN_OF_CR = -11698,
    GREEN_OF_CB = -5636,
    BLUE_OF_CB = 29049,
};

static inline int gray_of(const int rgb[3])
{
    return descale(GRAY_RED * rgb[0] + GRAY_GREEN * rgb[1] + GRAY_BLUE * rgb[2], GRAY_BITS);
}

/* addWeighted() of a level and its pixel's grey. */
static inline int saturated(int level, int gray, float factor, float rest)
{
    return cv_level(fmaf((float)level, factor, (float)gray * rest));
}

static inline void pixel_to_ycc(int pixel[3])
{
    int red = pixel[0], blue = pixel[2];
    pixel[0] = descale(Y_OF_RED * red + Y_OF_GREEN * pixel[1] + Y_OF_BLUE * blue, YCC_BITS);
    pixel[1] = within(128 + descale((red - pixel[0]) * CR_OF_RED, YCC_BITS), 0, 255);
    pixel[2] = within(128 + descale((blue - pixel[0]) * CB_OF_BLUE, YCC_BITS), 0, 255);
}

static inline void pixel_from_ycc(int pixel[3])
{
    int y = pixel[0], cr = pixel[1] - 128, cb = pixel[2] - 128;
    pixel[0] = within(y + descale(RED_OF_CR * cr, YCC_BITS), 0, 255);
    pixel[1] = within(y + descale(GREEN_OF_CR * cr + GREEN_OF_CB * cb, YCC_BITS), 0, 255);
    pixel[2] = within(y + descale(BLUE_OF_CB * cb, YCC_BITS), 0, 255);
}

/* ---- HSV ---- */

enum {
    HUES = 180,
    HSV_BITS = 12,
};

struct hsv_shift {
    int hue;               /* 0 to HUES - 1 */
    int saturation, value; /* -255 to 255. A grey pixel stays grey */
};

/* The hue in sixths of a turn, -1 to 5, times the difference of the greatest and least level. */
static inline int hue_numerator(const int rgb[3], int most, int spread)
{
    return most == rgb[0]   ? rgb[1] - rgb[2]
           : most == rgb[1] ? rgb[2] - rgb[0] + 2 * spread
                            : rgb[0] - rgb[1] + 4 * spread;
}

/* scale * part / whole, by a rounded reciprocal. With no whole there is no part. */
static inline int hsv_ratio(int scale, int part, int whole)
{
    float reciprocal = (float)(scale << HSV_BITS) / (float)(whole ? whole : 1);
    return descale(part * (int)rintf(reciprocal), HSV_BITS);
}

static inline void pixel_shift_hsv(int rgb[3], struct hsv_shift shift)
{
    int most = greatest_of(rgb), spread = most - least_of(rgb);
    int hue = hsv_ratio(HUES / 6, hue_numerator(rgb, most, spread), spread);
    int saturation = hsv_ratio(255, spread, most);
    hue = (hue + HUES + shift.hue) % HUES;
    saturation = saturation ? within(saturation + shift.saturation, 0, 255) : 0;

    float s = (float)saturation * (1.0f / 255), sixths = (float)hue * (6.0f / HUES);
    float v = (float)within(most + shift.value, 0, 255) * (1.0f / 255);
    int sector = (int)sixths;
    float fall = fabsf(sixths - (float)(sector | 1));
    rgb[(sector + 1) / 2 % 3] = (int)(v * 255);
    rgb[(7 - sector) % 3] = (int)(v * fmaf(-s, fall, 1) * 255);
    rgb[(sector / 2 + 2) % 3] = (int)(v * (1 - s) * 255);
}

/* ---- HLS ---- */

/* Turns the hue by some sixths of a turn, at most 6, and takes the lightness to white by a share of
 * the way. */
static inline void pixel_disturb_hls(int rgb[3], float turn, float lift)
{
    int most = greatest_of(rgb), spread = most - least_of(rgb), sum = 2 * most - spread;
    float hue = (float)hue_numerator(rgb, most, spread) / fmaxf((float)spread, 1) + turn;
    float saturation = (float)spread / fmaxf(fminf((float)sum, (float)(510 - sum)), 1);
    float light = (float)sum * 0.5f;
    light = fminf(light + lift * (255 - light), 255);
    float reach = saturation * fminf(light, 255 - light);
    for (int c = 0; c < 3; c++) {
        float away = hue - (float)(2 * c);
        away = fabsf(away - 6 * rintf(away * (1.0f / 6)));
        rgb[c] = cv_level(light + reach * fminf(fmaxf(3 - (away + away), -1), 1));
    }
}
