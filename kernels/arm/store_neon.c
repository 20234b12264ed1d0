/* Stores sixteen pixels at a time, by the arithmetic that store_init found to equal the table. */
#include "kernels/arm/dsp.h"
#include "kernels/arm/neon.h"

/* Pixels per step. Narrower rows are left to plain C. */
#define STEP 16

/* The constants that a loop is compiled for. */
struct variant {
    enum pixel_type type;
    enum store_form form;
    enum pixel_layout layout;
};

struct terms {
    float32x4_t offset, scale, scale_rest;
    float unit_rest;
};

static inline struct terms terms_of(const struct store *store, int channel)
{
    return (struct terms){vdupq_n_f32(store->offset[channel]), vdupq_n_f32(store->scale[channel]),
                          vdupq_n_f32(store->scale_rest[channel]), store->unit_rest};
}

SPECIALISED float32x4_t values_of(struct variant v, float32x4_t x, struct terms terms)
{
    if (v.form == FORM_LINEAR)
        return vfmaq_f32(terms.offset, x, terms.scale);
    x = vfmaq_n_f32(x * terms.unit_rest, x, PER_LEVEL) + terms.offset;
    return vfmaq_f32(x * terms.scale_rest, x, terms.scale);
}

/* The `part`-th 16 bytes of the elements for sixteen levels. */
SPECIALISED uint8x16_t elements_of(struct variant v, uint8x16_t levels, int part,
                                   struct terms terms)
{
    if (v.type == PIXEL_UINT8)
        return levels;
    if (v.type == PIXEL_FLOAT32)
        return vreinterpretq_u8_f32(values_of(v, quarter_as_floats(levels, part), terms));
    float32x4_t low = values_of(v, quarter_as_floats(levels, 2 * part), terms);
    float32x4_t high = values_of(v, quarter_as_floats(levels, 2 * part + 1), terms);
    if (v.type == PIXEL_FLOAT16)
        return vreinterpretq_u8_f16(vcvt_high_f16_f32(vcvt_f16_f32(low), high));
    return vreinterpretq_u8_u16(vrshrn_high_n_u32(vrshrn_n_u32(vreinterpretq_u32_f32(low), 16),
                                                  vreinterpretq_u32_f32(high), 16));
}

SPECIALISED void interleave(size_t size, void *out, uint8x16_t r, uint8x16_t g, uint8x16_t b)
{
    if (size == 1)
        vst3q_u8(out, ((uint8x16x3_t){{r, g, b}}));
    else if (size == 2)
        vst3q_u16(out, ((uint16x8x3_t){{vreinterpretq_u16_u8(r), vreinterpretq_u16_u8(g),
                                        vreinterpretq_u16_u8(b)}}));
    else
        vst3q_u32(out, ((uint32x4x3_t){{vreinterpretq_u32_u8(r), vreinterpretq_u32_u8(g),
                                        vreinterpretq_u32_u8(b)}}));
}

SPECIALISED void store_variant(struct variant v, const struct store *store,
                               const uint8_t *const planes[3], int width, uint8_t *out,
                               size_t plane_size)
{
    const uint8_t *in[3] = {planes[0], planes[1], planes[2]};
    struct terms terms[3] = {terms_of(store, 0), terms_of(store, 1), terms_of(store, 2)};
    int size = (int)pixel_size(v.type);
    for (ptrdiff_t next = 0; next < width; next += STEP) {
        ptrdiff_t x = next < width - STEP ? next : width - STEP; /* the last step overlaps */
        uint8x16_t levels[3] = {vld1q_u8(in[0] + x), vld1q_u8(in[1] + x), vld1q_u8(in[2] + x)};
        UNROLL_LOOP
        for (int part = 0; part < size; part++) {
            ptrdiff_t at = x * size + 16 * part;
            uint8x16_t rgb[3];
            UNROLL_LOOP
            for (int c = 0; c < 3; c++) {
                rgb[c] = elements_of(v, levels[c], part, terms[c]);
                if (v.layout == LAYOUT_NCHW)
                    vst1q_u8(out + c * plane_size + at, rgb[c]);
            }
            if (v.layout == LAYOUT_NHWC)
                interleave(size, out + 3 * at, rgb[0], rgb[1], rgb[2]);
        }
    }
}

SPECIALISED void store_form(enum pixel_type type, enum store_form form, const struct store *store,
                            const uint8_t *const in[3], int width, void *out, size_t plane_size)
{
    if (store->layout == LAYOUT_NHWC)
        store_variant((struct variant){type, form, LAYOUT_NHWC}, store, in, width, out, plane_size);
    else
        store_variant((struct variant){type, form, LAYOUT_NCHW}, store, in, width, out, plane_size);
}

SPECIALISED void store_floats(enum pixel_type type, const struct store *store,
                              const uint8_t *const in[3], int width, void *out, size_t plane_size)
{
    if (store->form == FORM_LINEAR)
        store_form(type, FORM_LINEAR, store, in, width, out, plane_size);
    else
        store_form(type, FORM_NORMALIZE, store, in, width, out, plane_size);
}

void store_row_neon(const struct store *store, const uint8_t *const in[3], int width, void *out,
                    size_t plane_size)
{
    if (width < STEP || (store->form == FORM_TABLE && store->type != PIXEL_UINT8))
        store_row_c(store, in, width, out, plane_size);
    else if (store->type == PIXEL_UINT8)
        store_form(PIXEL_UINT8, FORM_TABLE, store, in, width, out, plane_size);
    else if (store->type == PIXEL_FLOAT16)
        store_floats(PIXEL_FLOAT16, store, in, width, out, plane_size);
    else if (store->type == PIXEL_BFLOAT16)
        store_floats(PIXEL_BFLOAT16, store, in, width, out, plane_size);
    else
        store_floats(PIXEL_FLOAT32, store, in, width, out, plane_size);
}
