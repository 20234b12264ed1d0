#include "kernels/x86/dsp.h"

#include <immintrin.h>

static void split_rgbx_avx512(const uint8_t *rgbx, int width, uint8_t *r, uint8_t *g, uint8_t *b)
{
    __m128i reds = _mm_setr_epi8(0, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56, 60);
    __m512i channel = _mm512_setr_epi64(0, 0, 0x0101010101010101, 0x0101010101010101,
                                        0x0202020202020202, 0x0202020202020202, 0, 0);
    __m512i order = _mm512_add_epi8(_mm512_broadcast_i32x4(reds), channel);
    for (int x = 0; x < width; x += 16) {
        __m512i planes = _mm512_permutexvar_epi8(order, _mm512_loadu_si512(rgbx + 4 * x));
        _mm_storeu_si128((__m128i *)(r + x), _mm512_castsi512_si128(planes));
        _mm_storeu_si128((__m128i *)(g + x), _mm512_extracti32x4_epi32(planes, 1));
        _mm_storeu_si128((__m128i *)(b + x), _mm512_extracti32x4_epi32(planes, 2));
    }
}

void dsp_init_avx512(struct dsp *dsp)
{
    dsp->plan_across = plan_across_avx512;
    dsp->resize_across = resize_across_avx512;
    dsp->resize_down = resize_down_avx512;
    dsp->store_row = store_row_avx512;
    dsp->split_rgbx = split_rgbx_avx512;
}
