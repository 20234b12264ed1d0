/* Whole vectors of float32 values. Plain C does what is left of a row. */
#include <immintrin.h>

#include "kernels/values/values.h"
#include "kernels/x86/put_avx2.h"

/* To nearest, ties to even, in the low half of each lane. */
static inline __m256i bfloat16_of(__m256 values)
{
    __m256i bits = _mm256_castps_si256(values);
    __m256i odd = _mm256_srli_epi32(bits, 16) & _mm256_set1_epi32(1);
    bits = _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7fff)), odd);
    __m256i nan = _mm256_castps_si256(_mm256_cmp_ps(values, values, _CMP_UNORD_Q));
    return _mm256_blendv_epi8(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(0x7fc0), nan);
}

/* Sixteen numbers that fit in 16 bits, each held to 0 to 255. */
static inline __m128i narrow(__m256i a, __m256i b)
{
    __m256i words = _mm256_permute4x64_epi64(_mm256_packs_epi32(a, b), 0xd8);
    return _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
}

SPECIALISED void put_sixteen(struct variant v, uint8_t *out, __m256 a, __m256 b)
{
    if (v.type == PIXEL_UINT8) {
        put_half(v, out, narrow(_mm256_cvtps_epi32(a), _mm256_cvtps_epi32(b)));
    } else if (v.type == PIXEL_BFLOAT16) {
        __m256i words = _mm256_packus_epi32(bfloat16_of(a), bfloat16_of(b));
        put_whole(v, out, _mm256_permute4x64_epi64(words, 0xd8));
    } else {
        put_floats(v, out, a, b);
    }
}

/* Each channel is first spread to the lanes that it has in the three results. */
static inline void interleave(const float *const in[3], size_t x, __m256 out[3])
{
    __m256 r = _mm256_permutevar8x32_ps(_mm256_loadu_ps(in[0] + x),
                                        _mm256_setr_epi32(0, 3, 6, 1, 4, 7, 2, 5));
    __m256 g = _mm256_permutevar8x32_ps(_mm256_loadu_ps(in[1] + x),
                                        _mm256_setr_epi32(5, 0, 3, 6, 1, 4, 7, 2));
    __m256 b = _mm256_permutevar8x32_ps(_mm256_loadu_ps(in[2] + x),
                                        _mm256_setr_epi32(2, 5, 0, 3, 6, 1, 4, 7));
    out[0] = _mm256_blend_ps(_mm256_blend_ps(r, g, 0x92), b, 0x24);
    out[1] = _mm256_blend_ps(_mm256_blend_ps(b, r, 0x92), g, 0x24);
    out[2] = _mm256_blend_ps(_mm256_blend_ps(g, b, 0x92), r, 0x24);
}

SPECIALISED void store_steps(struct variant v, const struct store *store,
                             const float *const rows[3], ptrdiff_t count, uint8_t *out,
                             size_t plane_size)
{
    const float *in[3] = {rows[0], rows[1], rows[2]};
    size_t size = pixel_size(v.type);
    if (store->layout == LAYOUT_NCHW || store->gray) {
        for (int c = 0; c < store_channels(store); c++) {
            FOR_EACH_STEP (x, count) {
                put_sixteen(v, out + c * plane_size + x * size, _mm256_loadu_ps(in[c] + x),
                            _mm256_loadu_ps(in[c] + x + 8));
            }
        }
        return;
    }
    FOR_EACH_STEP (x, count) {
        __m256 left[3], right[3];
        interleave(in, x, left);
        interleave(in, x + 8, right);
        put_sixteen(v, out + 3 * x * size, left[0], left[1]);
        put_sixteen(v, out + (3 * x + 16) * size, left[2], right[0]);
        put_sixteen(v, out + (3 * x + 32) * size, right[1], right[2]);
    }
}

SPECIALISED void store_as(enum pixel_type type, const struct store *store, const float *const in[3],
                          size_t count, void *out, size_t plane_size)
{
    if (store_can_stream(store, (int)count, out, plane_size))
        store_steps((struct variant){.type = type, .stream = true}, store, in, (ptrdiff_t)count,
                    out, plane_size);
    else
        store_steps((struct variant){.type = type}, store, in, (ptrdiff_t)count, out, plane_size);
}

static void store_row(const struct store *store, const float *const in[3], size_t count, void *out,
                      size_t plane_size)
{
    if (count < STORE_STEP)
        values_c.store_row(store, in, count, out, plane_size);
    else if (store->type == PIXEL_FLOAT16)
        store_as(PIXEL_FLOAT16, store, in, count, out, plane_size);
    else if (store->type == PIXEL_BFLOAT16)
        store_as(PIXEL_BFLOAT16, store, in, count, out, plane_size);
    else if (store->type == PIXEL_FLOAT32)
        store_as(PIXEL_FLOAT32, store, in, count, out, plane_size);
    else
        store_as(PIXEL_UINT8, store, in, count, out, plane_size);
}

static void reverse(const float *in, size_t count, float *out)
{
    for (; count >= 8; count -= 8, out += 8)
        _mm256_storeu_ps(out, _mm256_permutevar8x32_ps(_mm256_loadu_ps(in + count - 8),
                                                       _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0)));
    values_c.reverse(in, count, out);
}

static void normalize(float *values, size_t count, float mean, float std)
{
    for (; count >= 8; count -= 8, values += 8)
        _mm256_storeu_ps(values, (_mm256_loadu_ps(values) - mean) / std);
    values_c.normalize(values, count, mean, std);
}

static void blend(float *values, const float *others, size_t count, const float weights[2])
{
    float own = weights[0], other = weights[1];
    for (; count >= 8; count -= 8, values += 8, others += 8)
        _mm256_storeu_ps(values, _mm256_loadu_ps(values) * own + _mm256_loadu_ps(others) * other);
    values_c.blend(values, others, count, weights);
}

static inline __m256 noise_at(const float *normals, struct jitter jitter)
{
    return jitter.mean + _mm256_loadu_ps(normals) * jitter.sigma;
}

static void jitter_values(float *values, const float *normals, size_t count, struct jitter jitter)
{
    for (; count >= 8; count -= 8, values += 8, normals += 8) {
        __m256 sum = _mm256_loadu_ps(values) + noise_at(normals, jitter);
        if (jitter.clip)
            sum = _mm256_min_ps(_mm256_set1_ps(1), _mm256_max_ps(_mm256_setzero_ps(), sum));
        _mm256_storeu_ps(values, sum);
    }
    values_c.jitter(values, normals, count, jitter);
}

static inline __m256i eight_jittered(const uint8_t *levels, const float *normals,
                                     struct jitter jitter)
{
    __m256i sum = _mm256_add_epi32(_mm256_cvtepu8_epi32(_mm_loadu_si64(levels)),
                                   _mm256_cvttps_epi32(noise_at(normals, jitter)));
    return sum & _mm256_set1_epi32(jitter.clip ? -1 : 255);
}

static void jitter_levels(uint8_t *levels, const float *normals, size_t count, struct jitter jitter)
{
    for (; count >= 16; count -= 16, levels += 16, normals += 16)
        _mm_storeu_si128((__m128i *)levels,
                         narrow(eight_jittered(levels, normals, jitter),
                                eight_jittered(levels + 8, normals + 8, jitter)));
    values_c.jitter_levels(levels, normals, count, jitter);
}

void values_dsp_init_avx2(struct values_dsp *dsp)
{
    *dsp = (struct values_dsp){store_row, reverse, normalize, blend, jitter_values, jitter_levels};
}
