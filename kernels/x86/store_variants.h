/* Compiles an instruction set's store loops for every variant, and chooses among them. It is
 * included after that set's terms_of, store_plane and store_interleaved. */
#pragma once

#include "kernels/x86/store.h"

SPECIALISED void store_variant(struct variant v, const struct store *store,
                               const uint8_t *const in[3], int width, uint8_t *out,
                               size_t plane_size)
{
    if (store->layout == LAYOUT_NHWC)
        store_interleaved(v, store, in, width, out);
    else
        for (int c = 0; c < 3; c++)
            store_plane(v, terms_of(store, c), in[c], width, out + c * plane_size);
}

SPECIALISED void store_type(enum pixel_type type, const struct store *store,
                            const uint8_t *const in[3], int width, uint8_t *out, size_t plane_size)
{
    bool stream = store_can_stream(store, width, out, plane_size);
    if (store->form == FORM_LINEAR && stream)
        store_variant((struct variant){type, FORM_LINEAR, true}, store, in, width, out, plane_size);
    else if (store->form == FORM_LINEAR)
        store_variant((struct variant){type, FORM_LINEAR, false}, store, in, width, out,
                      plane_size);
    else if (stream)
        store_variant((struct variant){type, FORM_NORMALIZE, true}, store, in, width, out,
                      plane_size);
    else
        store_variant((struct variant){type, FORM_NORMALIZE, false}, store, in, width, out,
                      plane_size);
}

static void store_floats(const struct store *store, const uint8_t *const in[3], int width,
                         uint8_t *out, size_t plane_size)
{
    if (store->type == PIXEL_FLOAT16)
        store_type(PIXEL_FLOAT16, store, in, width, out, plane_size);
    else if (store->type == PIXEL_BFLOAT16)
        store_type(PIXEL_BFLOAT16, store, in, width, out, plane_size);
    else
        store_type(PIXEL_FLOAT32, store, in, width, out, plane_size);
}
