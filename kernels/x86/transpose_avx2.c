/* Transposes blocks of 16 columns and 32 rows. The last ones overlap those before. */
#include <immintrin.h>
#include <sys/param.h>

#include "kernels/transpose.h"

/* Each half of the vectors is a square. Four perfect shuffles of its rows transpose it. */
static inline void block(const uint8_t *in, ptrdiff_t in_stride, uint8_t *out, ptrdiff_t out_stride)
{
    __m256i rows[5][16];
    for (int y = 0; y < 16; y++)
        rows[0][y] = _mm256_loadu2_m128i((const __m128i *)(in + (y + 16) * in_stride),
                                         (const __m128i *)(in + y * in_stride));
#pragma GCC unroll 4
    for (int pass = 0; pass < 4; pass++) {
        for (int i = 0; i < 8; i++) {
            rows[pass + 1][2 * i] = _mm256_unpacklo_epi8(rows[pass][i], rows[pass][i + 8]);
            rows[pass + 1][2 * i + 1] = _mm256_unpackhi_epi8(rows[pass][i], rows[pass][i + 8]);
        }
    }
    for (int x = 0; x < 16; x++)
        _mm256_storeu_si256((__m256i *)(out + x * out_stride), rows[4][x]);
}

void transpose_plane_avx2(const uint8_t *in, ptrdiff_t in_stride, int width, int height,
                          uint8_t *out, ptrdiff_t out_stride)
{
    if (width < 16 || height < 32) {
        transpose_plane_c(in, in_stride, width, height, out, out_stride);
        return;
    }
    for (int left = 0; left < width; left += 16) {
        for (int top = 0; top < height; top += 32) {
            int x = MIN(left, width - 16), y = MIN(top, height - 32);
            block(in + y * in_stride + x, in_stride, out + x * out_stride + y, out_stride);
        }
    }
}
