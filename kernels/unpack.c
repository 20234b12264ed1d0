#include "kernels/unpack.h"

#include <stddef.h>
#include <string.h>

#include "kernels/cmyk.h"

static uint8_t clip(int32_t value)
{
    return value < 0 ? 0 : value > 255 ? 255 : (uint8_t)value;
}

void packing_set_ramp(struct packing *packing, int bits, bool inverted)
{
    int top = (1 << bits) - 1;
    for (int c = 0; c < 3; c++)
        for (int i = 0; i <= top; i++)
            packing->palette[c][i] = (uint8_t)((inverted ? top - i : i) * 255 / top);
}

int packing_channels(const struct packing *packing)
{
    if (packing->model != MODEL_INDEXED)
        return packing->model >= MODEL_GREY12 ? 1 : 3;
    bool grey = memcmp(packing->palette[0], packing->palette[1], 256) == 0 &&
                memcmp(packing->palette[0], packing->palette[2], 256) == 0;
    return grey ? 1 : 3;
}

static void look_up(const struct packing *packing, const uint8_t *palette, const uint8_t *row,
                    int first, int count, uint8_t *restrict out)
{
    size_t bits = packing->bits;
    if (bits >= 8) {
        const uint8_t *in = row + first * (bits / 8) + packing->at[0];
        for (int x = 0; x < count; x++)
            out[x] = palette[in[x * (bits / 8)]];
        return;
    }
    for (size_t x = 0, bit = first * bits; x < (size_t)count; x++, bit += bits)
        out[x] = palette[row[bit / 8] >> (8 - bits - bit % 8) & ((1u << bits) - 1)];
}

static void split_rgb(const struct packing *packing, const uint8_t *in, int count,
                      uint8_t *const out[3])
{
    uint8_t *restrict red = out[0], *restrict green = out[1], *restrict blue = out[2];
    size_t size = packing->bits / 8, r = packing->at[0], g = packing->at[1], b = packing->at[2];
    for (int x = 0; x < count; x++, in += size) {
        red[x] = in[r];
        green[x] = in[g];
        blue[x] = in[b];
    }
}

/* A chroma level times a factor, with the six fractional bits and the rounding of Pillow. */
static int chroma_term(int level, double factor)
{
    return (int)((level - 128) * factor * 64 + 0.5);
}

static void convert_ycbcr(int y, int cb, int cr, uint8_t rgb[3])
{
    rgb[0] = clip(y + (chroma_term(cr, 1.402) >> 6));
    rgb[1] = clip(y + ((chroma_term(cb, -0.34414) + chroma_term(cr, -0.71414)) >> 6));
    rgb[2] = clip(y + (chroma_term(cb, 1.772) >> 6));
}

static void convert_word(unsigned word, int green_bits, uint8_t rgb[3])
{
    unsigned green_top = (1u << green_bits) - 1;
    rgb[0] = (uint8_t)((word >> (5 + green_bits) & 31) * 255 / 31);
    rgb[1] = (uint8_t)((word >> 5 & green_top) * 255 / green_top);
    rgb[2] = (uint8_t)((word & 31) * 255 / 31);
}

static uint8_t convert_number(const struct packing *packing, const uint8_t *in)
{
    uint32_t word = 0;
    for (int i = 0; i < 4; i++)
        word = word << 8 | in[packing->at[0] ? 3 - i : i];
    if (packing->model == MODEL_INT32)
        return clip((int32_t)word);
    float value;
    memcpy(&value, &word, sizeof(value));
    return value >= 255 ? 255 : value > 0 ? (uint8_t)value : 0;
}

static void convert_pixel(const struct packing *packing, const uint8_t *row, size_t x,
                          uint8_t rgb[3])
{
    const uint8_t *in = row + x * packing->bits / 8, *at = packing->at;
    switch (packing->model) {
    case MODEL_PREMULTIPLIED:
        for (int c = 0; c < 3; c++)
            rgb[c] = in[at[3]] ? clip(in[at[c]] * 255 / in[at[3]]) : 0;
        break;
    case MODEL_CMYK:
        split_inverted_cmyk((uint8_t[]){~in[at[0]], ~in[at[1]], ~in[at[2]], ~in[at[3]]}, 1,
                            (uint8_t *[]){rgb, rgb + 1, rgb + 2});
        break;
    case MODEL_YCBCR:
        convert_ycbcr(in[at[0]], in[at[1]], in[at[2]], rgb);
        break;
    case MODEL_RGB555:
    case MODEL_RGB565:
        convert_word(in[0] | in[1] << 8, packing->model == MODEL_RGB565 ? 6 : 5, rgb);
        break;
    case MODEL_GREY12:
        rgb[0] = x % 2 ? (uint8_t)(in[0] << 4 | in[1] >> 4) : in[0];
        break;
    default:
        rgb[0] = convert_number(packing, in);
    }
}

void unpack_row(const struct packing *packing, const uint8_t *row, int first, int count,
                uint8_t *const out[3], int channels)
{
    if (packing->model == MODEL_INDEXED) {
        for (int c = 0; c < channels; c++)
            look_up(packing, packing->palette[c], row, first, count, out[c]);
    } else if (packing->model == MODEL_RGB) {
        split_rgb(packing, row + (size_t)first * (packing->bits / 8), count, out);
    } else {
        for (int x = 0; x < count; x++) {
            uint8_t rgb[3] = {0};
            convert_pixel(packing, row, (size_t)first + x, rgb);
            for (int c = 0; c < channels; c++)
                out[c][x] = rgb[c];
        }
    }
}

void luma_row(const uint8_t *const rgb[3], int count, uint8_t *restrict out)
{
    const uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
    for (int x = 0; x < count; x++)
        out[x] = (uint8_t)((red[x] * 19595 + green[x] * 38470 + blue[x] * 7471 + 0x8000) >> 16);
}
