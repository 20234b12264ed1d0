#include "kernels/store.h"

#include <string.h>

size_t pixel_size(enum pixel_type type)
{
    return type == PIXEL_UINT8 ? 1 : type == PIXEL_FLOAT32 ? 4 : 2;
}

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Drops `count` low bits, rounding to nearest with ties to even. */
static uint32_t round_off(uint32_t bits, int count)
{
    return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

static uint32_t float16_of(float value)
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

static uint32_t bfloat16_of(float value)
{
    return (bits_of(value) & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : round_off(bits_of(value), 16);
}

static uint32_t element_of(enum pixel_type type, float value)
{
    if (type == PIXEL_FLOAT16)
        return float16_of(value);
    return type == PIXEL_BFLOAT16 ? bfloat16_of(value) : bits_of(value);
}

void store_init(struct store *store, enum pixel_type type, enum pixel_layout layout,
                const float *table, bool shared)
{
    *store = (struct store){.type = type, .layout = layout, .shared = shared};
    for (int c = 0; c < 3; c++)
        for (uint32_t level = 0; level < 256; level++)
            store->bits[c][level] =
                type == PIXEL_UINT8 ? level : element_of(type, table[c * 256 + level]);
}

static inline void look_up(const uint32_t *bits, const uint8_t *in, int width, uint8_t *out,
                           size_t size, size_t step)
{
    for (int x = 0; x < width; x++, out += step) {
        if (size == 4)
            *(uint32_t *)out = bits[in[x]];
        else if (size == 2)
            *(uint16_t *)out = bits[in[x]];
        else
            *out = in[x];
    }
}

void store_row_c(const struct store *store, const uint8_t *const in[3], int width, void *out,
                 size_t plane_size)
{
    size_t size = pixel_size(store->type);
    bool planar = store->layout == LAYOUT_NCHW;
    for (int c = 0; c < 3; c++)
        look_up(store->bits[c], in[c], width, (uint8_t *)out + c * (planar ? plane_size : size),
                size, planar ? size : 3 * size);
}
