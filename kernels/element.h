/* The bits of a value as an element, rounded to nearest, ties to even. */
#pragma once

#include <math.h>
#include <string.h>

#include "kernels/anywhere.h"
#include "kernels/store.h"

ANYWHERE uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Drops `count` low bits, rounding to nearest with ties to even. */
ANYWHERE uint32_t round_off(uint32_t bits, int count)
{
    return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

ANYWHERE uint32_t float16_of(float value)
{
    uint32_t sign = bits_of(value) >> 16 & 0x8000, size = bits_of(value) & 0x7fffffff;
    int exponent = (int)(size >> 23) - 127;
    if (size > 0x7f800000)
        return sign | 0x7e00;
    if (exponent > 15)
        return sign | 0x7c00;
    if (exponent >= -14)
        return sign | round_off(size - ((127 - 15) << 23), 13);
    if (exponent >= -25)
        return sign | round_off((size & 0x7fffff) | 0x800000, -1 - exponent);
    return sign;
}

ANYWHERE uint32_t bfloat16_of(float value)
{
    return (bits_of(value) & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : round_off(bits_of(value), 16);
}

ANYWHERE uint32_t element_of(enum pixel_type type, float value)
{
    if (type == PIXEL_UINT8)
        return (uint8_t)rintf(value);
    if (type == PIXEL_FLOAT16)
        return float16_of(value);
    return type == PIXEL_BFLOAT16 ? bfloat16_of(value) : bits_of(value);
}
