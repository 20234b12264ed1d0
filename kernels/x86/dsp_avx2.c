#include "kernels/x86/dsp.h"

#include <immintrin.h>
#include <string.h>

/* Eight pixels, as the four reds, greens, blues and fillers of each half. */
static inline __m256i by_channel(const uint8_t *rgbx)
{
    __m128i order = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return _mm256_shuffle_epi8(
        _mm256_loadu2_m128i((const __m128i *)(rgbx + 32), (const __m128i *)rgbx),
        _mm256_broadcastsi128_si256(order));
}

/* Sixteen pixels at a time, since more would read past ROW_SLACK. */
static void split_rgbx_avx2(const uint8_t *rgbx, int width, uint8_t *r, uint8_t *g, uint8_t *b)
{
    for (int x = 0; x < width; x += 16) {
        __m256i first = by_channel(rgbx + 4 * x), second = by_channel(rgbx + 4 * x + 16);
        __m256i rg = _mm256_permute4x64_epi64(_mm256_unpacklo_epi32(first, second), 0xd8);
        __m256i bx = _mm256_permute4x64_epi64(_mm256_unpackhi_epi32(first, second), 0xd8);
        _mm256_storeu2_m128i((__m128i *)(g + x), (__m128i *)(r + x), rg);
        _mm_storeu_si128((__m128i *)(b + x), _mm256_castsi256_si128(bx));
    }
}

static void mirror_row_avx2(const uint8_t *in, int width, uint8_t *out)
{
    __m128i order = _mm_setr_epi8(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    if (width < 32) {
        mirror_row_c(in, width, out);
        return;
    }
    for (int next = 0; next < width; next += 32) {
        int x = next < width - 32 ? next : width - 32;
        __m256i levels = _mm256_loadu_si256((const __m256i *)(in + width - 32 - x));
        levels = _mm256_shuffle_epi8(levels, _mm256_broadcastsi128_si256(order));
        _mm256_storeu_si256((__m256i *)(out + x), _mm256_permute4x64_epi64(levels, 0x4e));
    }
}

static void copy_out_avx2(uint8_t *out, const uint8_t *in, size_t size)
{
    size_t at = size < 4096 ? size : -(uintptr_t)out % 64;
    memcpy(out, in, at);
    for (; at + 64 <= size; at += 64) {
        _mm256_stream_si256((__m256i *)(out + at), _mm256_loadu_si256((const __m256i *)(in + at)));
        _mm256_stream_si256((__m256i *)(out + at + 32),
                            _mm256_loadu_si256((const __m256i *)(in + at + 32)));
    }
    memcpy(out + at, in + at, size - at);
    _mm_sfence();
}

static void store_fence_avx2(void)
{
    _mm_sfence();
}

void dsp_init_avx2(struct dsp *dsp)
{
    dsp->weigh = weigh_avx2;
    dsp->plan_across = plan_across_avx2;
    dsp->resize_across = resize_across_avx2;
    dsp->mirror_row = mirror_row_avx2;
    dsp->resize_down = resize_down_avx2;
    dsp->store_row = store_row_avx2;
    dsp->store_fence = store_fence_avx2;
    dsp->copy_out = copy_out_avx2;
    dsp->split_rgbx = split_rgbx_avx2;
    dsp->unfilter_row = unfilter_row_avx2;
}
