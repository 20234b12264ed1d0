/* PNG's filters. Each pixel depends on the one before, so a vector holds the bytes of only one. */
#include "kernels/x86/dsp.h"

#include <immintrin.h>
#include <string.h>

static inline __m128i load_pixel(const uint8_t *pixel)
{
    return _mm_cvtepu8_epi16(_mm_loadu_si32(pixel));
}

/* As paeth() in kernels/unfilter.c. */
static inline __m128i paeth(__m128i left, __m128i up, __m128i corner)
{
    __m128i low = _mm_min_epi16(left, up), high = _mm_max_epi16(left, up);
    __m128i without_left = _mm_add_epi16(_mm_add_epi16(corner, corner), _mm_sub_epi16(corner, up));
    __m128i pivot = _mm_sub_epi16(without_left, left);
    __m128i not_high = _mm_blendv_epi8(low, corner, _mm_cmpgt_epi16(high, pivot));
    return _mm_blendv_epi8(high, not_high, _mm_cmpgt_epi16(pivot, low));
}

SPECIALISED void unfilter(enum row_filter filter, uint8_t *row, const uint8_t *above, size_t pixels,
                          unsigned step)
{
    __m128i left = _mm_setzero_si128(), corner = left;
    for (; pixels > 0; pixels--, row += step, above += step) {
        __m128i up = load_pixel(above), guess = left;
        if (filter == ROW_FILTER_AVERAGE)
            guess = _mm_srli_epi16(_mm_add_epi16(left, up), 1);
        else if (filter == ROW_FILTER_PAETH)
            guess = paeth(left, up, corner);
        corner = up;
        left = _mm_add_epi8(load_pixel(row), guess);
        int levels = _mm_cvtsi128_si32(_mm_packus_epi16(left, left));
        memcpy(row, &levels, step);
    }
}

SPECIALISED void unfilter_by_kind(enum row_filter filter, uint8_t *row, const uint8_t *above,
                                  size_t pixels, unsigned step)
{
    if (filter == ROW_FILTER_PAETH)
        unfilter(ROW_FILTER_PAETH, row, above, pixels, step);
    else if (filter == ROW_FILTER_AVERAGE)
        unfilter(ROW_FILTER_AVERAGE, row, above, pixels, step);
    else if (filter == ROW_FILTER_SUB)
        unfilter(ROW_FILTER_SUB, row, above, pixels, step);
    else
        unfilter_row_c(filter, row, above, pixels, step);
}

void unfilter_row_avx2(enum row_filter filter, uint8_t *row, const uint8_t *above, size_t pixels,
                       unsigned step)
{
    if (step == 3)
        unfilter_by_kind(filter, row, above, pixels, 3);
    else if (step == 4)
        unfilter_by_kind(filter, row, above, pixels, 4);
    else
        unfilter_row_c(filter, row, above, pixels, step);
}
