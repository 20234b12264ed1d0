/* Stores sixteen pixels at a time, by the arithmetic that store_init found to equal the table. */
#include "kernels/x86/store.h"

#include <immintrin.h>

/* The form's terms for sixteen elements. */
struct terms {
    __m512 offset, scale, scale_rest, unit_rest;
};

static inline struct terms terms_at(const struct store *store, int channel)
{
    return (struct terms){
        _mm512_loadu_ps(store->offset + channel), _mm512_loadu_ps(store->scale + channel),
        _mm512_loadu_ps(store->scale_rest + channel), _mm512_set1_ps(store->unit_rest)};
}

static inline struct terms terms_of(const struct store *store, int channel)
{
    return (struct terms){
        _mm512_set1_ps(store->offset[channel]), _mm512_set1_ps(store->scale[channel]),
        _mm512_set1_ps(store->scale_rest[channel]), _mm512_set1_ps(store->unit_rest)};
}

SPECIALISED __m512 values_of(struct variant v, __m512i levels, struct terms terms)
{
    __m512 x = _mm512_cvtepi32_ps(levels);
    if (v.form == FORM_LINEAR)
        return _mm512_fmadd_ps(x, terms.scale, terms.offset);
    x = _mm512_fmadd_ps(x, _mm512_set1_ps(PER_LEVEL), x * terms.unit_rest) + terms.offset;
    return _mm512_fmadd_ps(x, terms.scale, x * terms.scale_rest);
}

static inline __m256i round_to_bfloat16(__m512 values)
{
    __m512i bits = _mm512_add_epi32(_mm512_castps_si512(values), _mm512_set1_epi32(0x8000));
    return _mm512_cvtepi32_epi16(_mm512_srli_epi32(bits, 16));
}

SPECIALISED void put(struct variant v, uint8_t *out, __m512 values)
{
    if (v.type == PIXEL_FLOAT32) {
        if (v.stream)
            _mm512_stream_ps((float *)out, values);
        else
            _mm512_storeu_ps(out, values);
        return;
    }
    __m256i words = v.type == PIXEL_FLOAT16 ? _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)
                                            : round_to_bfloat16(values);
    if (v.stream)
        _mm256_stream_si256((__m256i *)out, words);
    else
        _mm256_storeu_si256((__m256i *)out, words);
}

static inline __m128i load(const uint8_t *levels)
{
    return _mm_loadu_si128((const __m128i *)levels);
}

SPECIALISED void store_plane(struct variant v, struct terms terms, const uint8_t *in, int width,
                             uint8_t *out)
{
    FOR_EACH_STEP (x, width)
        put(v, out + x * pixel_size(v.type),
            values_of(v, _mm512_cvtepu8_epi32(load(in + x)), terms));
}

/* From sixteen reds, greens and blues, widens the `part`-th sixteen of the interleaved levels. */
static inline __m512i widen(__m512i planes, int part)
{
#define PICK(i) ((16 * part + (i)) % 3 * 16 + (16 * part + (i)) / 3)
    __m512i pick = _mm512_setr_epi32(PICK(0), PICK(1), PICK(2), PICK(3), PICK(4), PICK(5), PICK(6),
                                     PICK(7), PICK(8), PICK(9), PICK(10), PICK(11), PICK(12),
                                     PICK(13), PICK(14), PICK(15));
#undef PICK
    return _mm512_maskz_permutexvar_epi8(0x1111111111111111, pick, planes);
}

SPECIALISED void store_interleaved(struct variant v, const struct store *store,
                                   const uint8_t *const in[3], int width, uint8_t *out)
{
    const uint8_t *r = in[0], *g = in[1], *b = in[2];
    struct terms terms[3] = {terms_at(store, 0), terms_at(store, 1), terms_at(store, 2)};
    size_t size = pixel_size(v.type);
    FOR_EACH_STEP (x, width) {
        __m512i planes = _mm512_inserti32x4(_mm512_broadcast_i32x4(load(r + x)), load(g + x), 1);
        planes = _mm512_inserti32x4(planes, load(b + x), 2);
        put(v, out + 3 * x * size, values_of(v, widen(planes, 0), terms[0]));
        put(v, out + (3 * x + 16) * size, values_of(v, widen(planes, 1), terms[1]));
        put(v, out + (3 * x + 32) * size, values_of(v, widen(planes, 2), terms[2]));
    }
}

#include "kernels/x86/store_variants.h"

void store_row_avx512(const struct store *store, const uint8_t *const in[3], int width, void *out,
                      size_t plane_size)
{
    if (width < STORE_STEP || store->form == FORM_TABLE)
        store_row_avx2(store, in, width, out, plane_size);
    else
        store_floats(store, in, width, out, plane_size);
}
