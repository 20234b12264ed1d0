/* Stores sixteen pixels at a time, by the arithmetic that store_init found to equal the table. */
#include "kernels/x86/put_avx2.h"

/* The form's terms for eight elements. */
struct terms {
    __m256 offset, scale, scale_rest, unit_rest;
};

static inline struct terms terms_at(const struct store *store, int channel)
{
    return (struct terms){
        _mm256_loadu_ps(store->offset + channel), _mm256_loadu_ps(store->scale + channel),
        _mm256_loadu_ps(store->scale_rest + channel), _mm256_set1_ps(store->unit_rest)};
}

static inline struct terms terms_of(const struct store *store, int channel)
{
    return (struct terms){
        _mm256_set1_ps(store->offset[channel]), _mm256_set1_ps(store->scale[channel]),
        _mm256_set1_ps(store->scale_rest[channel]), _mm256_set1_ps(store->unit_rest)};
}

SPECIALISED __m256 values_of(struct variant v, __m256i levels, struct terms terms)
{
    __m256 x = _mm256_cvtepi32_ps(levels);
    if (v.form == FORM_LINEAR)
        return _mm256_fmadd_ps(x, terms.scale, terms.offset);
    x = _mm256_fmadd_ps(x, _mm256_set1_ps(PER_LEVEL), x * terms.unit_rest) + terms.offset;
    return _mm256_fmadd_ps(x, terms.scale, x * terms.scale_rest);
}

static inline __m256i round_to_bfloat16(__m256 values)
{
    return _mm256_srli_epi32(
        _mm256_add_epi32(_mm256_castps_si256(values), _mm256_set1_epi32(0x8000)), 16);
}

/* Sixteen elements. */
SPECIALISED void put(struct variant v, uint8_t *out, __m256 a, __m256 b)
{
    if (v.type != PIXEL_BFLOAT16) {
        put_floats(v, out, a, b);
    } else {
        __m256i words = _mm256_packus_epi32(round_to_bfloat16(a), round_to_bfloat16(b));
        put_whole(v, out, _mm256_permute4x64_epi64(words, 0xd8));
    }
}

SPECIALISED void store_plane(struct variant v, struct terms terms, const uint8_t *in, int width,
                             uint8_t *out)
{
    FOR_EACH_STEP (x, width) {
        put(v, out + x * pixel_size(v.type),
            values_of(v, _mm256_cvtepu8_epi32(_mm_loadu_si64(in + x)), terms),
            values_of(v, _mm256_cvtepu8_epi32(_mm_loadu_si64(in + x + 8)), terms));
    }
}

static inline __m256i broadcast_four(const uint8_t *levels)
{
    return _mm256_broadcastd_epi32(_mm_loadu_si32(levels));
}

/* Four reds, four greens and four blues, in both halves. */
static inline __m256i gather_four(const uint8_t *const in[3], ptrdiff_t x)
{
    __m256i rg = _mm256_blend_epi32(broadcast_four(in[0] + x), broadcast_four(in[1] + x), 0x22);
    return _mm256_blend_epi32(rg, broadcast_four(in[2] + x), 0x44);
}

/* Widens the eight of gather_four's twelve levels that come from `element` on when they are
 * interleaved, going round to the start. */
static inline __m256i widen(__m256i four, int element)
{
#define PICK(i) (int)(0x80808000 | ((element + (i)) % 3 * 4 + (element + (i)) % 12 / 3))
    return _mm256_shuffle_epi8(four, _mm256_setr_epi32(PICK(0), PICK(1), PICK(2), PICK(3), PICK(4),
                                                       PICK(5), PICK(6), PICK(7)));
#undef PICK
}

SPECIALISED void eight_pixels(struct variant v, const struct terms terms[3],
                              const uint8_t *const in[3], ptrdiff_t x, __m256 values[3])
{
    __m256i left = gather_four(in, x), right = gather_four(in, x + 4);
    values[0] = values_of(v, widen(left, 0), terms[0]);
    values[1] = values_of(v, widen(_mm256_blend_epi32(left, right, 0xf0), 8), terms[2]);
    values[2] = values_of(v, widen(right, 4), terms[1]);
}

SPECIALISED void store_interleaved(struct variant v, const struct store *store,
                                   const uint8_t *const planes[3], int width, uint8_t *out)
{
    const uint8_t *in[3] = {planes[0], planes[1], planes[2]};
    struct terms terms[3] = {terms_at(store, 0), terms_at(store, 1), terms_at(store, 2)};
    size_t size = pixel_size(v.type);
    FOR_EACH_STEP (x, width) {
        __m256 left[3], right[3];
        eight_pixels(v, terms, in, x, left);
        put(v, out + 3 * x * size, left[0], left[1]);
        eight_pixels(v, terms, in, x + 8, right);
        put(v, out + (3 * x + 16) * size, left[2], right[0]);
        put(v, out + (3 * x + 32) * size, right[1], right[2]);
    }
}

#include "kernels/x86/store_variants.h"

/* Of sixteen pixels of one channel, the levels that go in the `part`-th 16 bytes of the output. */
static inline __m128i spread(__m128i levels, int channel, int part)
{
#define PICK(i) (char)((part * 16 + (i)) % 3 == channel ? (part * 16 + (i)) / 3 : -1)
    return _mm_shuffle_epi8(levels,
                            _mm_setr_epi8(PICK(0), PICK(1), PICK(2), PICK(3), PICK(4), PICK(5),
                                          PICK(6), PICK(7), PICK(8), PICK(9), PICK(10), PICK(11),
                                          PICK(12), PICK(13), PICK(14), PICK(15)));
#undef PICK
}

SPECIALISED void store_levels(struct variant v, const struct store *store,
                              const uint8_t *const planes[3], int width, uint8_t *out,
                              size_t plane_size)
{
    const uint8_t *in[3] = {planes[0], planes[1], planes[2]};
    if (store->layout == LAYOUT_NCHW) {
        for (int c = 0; c < 3; c++) {
            FOR_EACH_STEP (x, width) {
                put_half(v, out + c * plane_size + x,
                         _mm_loadu_si128((const __m128i *)(in[c] + x)));
            }
        }
        return;
    }
    FOR_EACH_STEP (x, width) {
        __m128i r = _mm_loadu_si128((const __m128i *)(in[0] + x));
        __m128i g = _mm_loadu_si128((const __m128i *)(in[1] + x));
        __m128i b = _mm_loadu_si128((const __m128i *)(in[2] + x));
        put_half(v, out + 3 * x, spread(r, 0, 0) | spread(g, 1, 0) | spread(b, 2, 0));
        put_half(v, out + 3 * x + 16, spread(r, 0, 1) | spread(g, 1, 1) | spread(b, 2, 1));
        put_half(v, out + 3 * x + 32, spread(r, 0, 2) | spread(g, 1, 2) | spread(b, 2, 2));
    }
}

void store_row_avx2(const struct store *store, const uint8_t *const in[3], int width, void *out,
                    size_t plane_size)
{
    if (width < STORE_STEP || (store->form == FORM_TABLE && store->type != PIXEL_UINT8))
        store_row_c(store, in, width, out, plane_size);
    else if (store->type != PIXEL_UINT8)
        store_floats(store, in, width, out, plane_size);
    else if (store_can_stream(store, width, out, plane_size))
        store_levels((struct variant){.stream = true}, store, in, width, out, plane_size);
    else
        store_levels((struct variant){.stream = false}, store, in, width, out, plane_size);
}
