/* The JPEG decoder's kernels for AVX-512, apart from the inverse DCT. */
#include <immintrin.h>

#include "kernels/jpeg/dsp.h"

/* The zeros after 0xff are squeezed out of 64 bytes at once, without a branch on them. */
static size_t unstuff_avx512(uint8_t *out, const uint8_t **in, const uint8_t *end)
{
    const uint8_t *at = *in;
    size_t size = 0;
    bool owed = false; /* `at` is such a zero */
    while (at < end) {
        __m512i bytes = _mm512_loadu_si512(at), next = _mm512_loadu_si512(at + 1);
        uint64_t stuffed = _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(-1));
        uint64_t zeros = stuffed << 1 | owed;
        uint64_t stops = stuffed & _mm512_test_epi8_mask(next, next);
        _mm512_storeu_si512(out + size, _mm512_maskz_compress_epi8(~zeros, bytes));
        if (stops || end - at < 64) {
            int taken = __builtin_ctzll(end - at < 64 ? stops | 1ULL << (end - at) : stops);
            *in = at + taken + (zeros >> taken & 1);
            return size + __builtin_popcountll(_bzhi_u64(~zeros, taken));
        }
        size += __builtin_popcountll(~zeros);
        owed = stuffed >> 63;
        at += 64;
    }
    *in = at + owed;
    return size;
}

void jpeg_dsp_init_avx512(struct jpeg_dsp *dsp)
{
    dsp->unstuff = unstuff_avx512;
    jpeg_dsp_init_idct_avx512(dsp);
}
