/* struct lossy_dsp for AVX2. */
#include "kernels/color/lossy.h"
#include "kernels/jpeg/syntax.h"

#define WIDTH 32
#include "kernels/x86/either_width.h"

/* jpeg_cb() or jpeg_cr(): `own` less the two others, by weights of 256 * high + low and
 * 256 * (128 - high) - low. */
static inline vector chroma_words(vector own, vector first, vector second, int high, int low,
                                  int half)
{
    vector ones = byte_pairs(own, first, half), others = byte_pairs(own, second, half);
    vector highs = _mm256_add_epi16(weigh_bytes(ones, high, -high),
                                    weigh_bytes(others, 128 - high, high - 128));
    vector lows = _mm256_add_epi16(weigh_bytes(ones, 0, -low), weigh_bytes(others, 0, low));
    vector carry = _mm256_srli_epi16(_mm256_add_epi16(lows, words_of(32767)), 8);
    return _mm256_srli_epi16(_mm256_add_epi16(highs ^ words_of(0x8000), carry), 8);
}

SPECIALISED vector halved_chroma(const uint8_t *own, const uint8_t *first, const uint8_t *second,
                                 ptrdiff_t stride, int high, int low)
{
    vector sums = _mm256_set1_epi32(1 | 2 << 16);
    for (int y = 0; y < 2; y++) {
        vector a = load(own + y * stride), b = load(first + y * stride),
               c = load(second + y * stride);
        sums = _mm256_add_epi16(sums, _mm256_hadd_epi16(chroma_words(a, b, c, high, low, 0),
                                                        chroma_words(a, b, c, high, low, 1)));
    }
    return _mm256_srli_epi16(sums, 2);
}

static void chroma_avx2(uint8_t *const rgb[3], ptrdiff_t stride, uint8_t *cb, uint8_t *cr,
                        int width)
{
    for (int x = 0; x < width; x += WIDTH) {
        const uint8_t *r = rgb[0] + x, *g = rgb[1] + x, *b = rgb[2] + x;
        vector both = _mm256_packus_epi16(halved_chroma(b, r, g, stride, 43, 51),
                                          halved_chroma(r, g, b, stride, 107, 47));
        _mm256_storeu2_m128i((__m128i *)(cr + x / 2), (__m128i *)(cb + x / 2),
                             _mm256_permute4x64_epi64(both, 0xd8));
    }
}

/* Each half of the vectors holds one block. Three rounds of interleaving transpose it. */
SPECIALISED void transpose_blocks(vector lines[8])
{
#pragma GCC unroll 3
    for (int round = 0; round < 3; round++) {
        vector mixed[8];
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            mixed[i] = word_pairs(lines[i / 2], lines[4 + i / 2], i % 2);
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            lines[i] = mixed[i];
    }
}

static inline vector weigh_words(vector pairs, const int16_t factors[2])
{
    uint32_t both = (uint16_t)factors[0] | (uint32_t)factors[1] << 16;
    return _mm256_madd_epi16(pairs, _mm256_set1_epi32((int)both));
}

SPECIALISED void forward_pass(vector lines[8], int shift)
{
    vector folded[2][4], rounding = _mm256_set1_epi32(1 << (shift - 1));
    for (int i = 0; i < 4; i++) {
        folded[0][i] = _mm256_add_epi16(lines[i], lines[7 - i]);
        folded[1][i] = _mm256_sub_epi16(lines[i], lines[7 - i]);
    }
#pragma GCC unroll 8
    for (int k = 0; k < 8; k++) {
        const vector *in = folded[k % 2];
        vector halves[2];
        for (int half = 0; half < 2; half++) {
            vector sum = _mm256_add_epi32(
                weigh_words(word_pairs(in[0], in[1], half), jpeg_forward_factors[k]),
                weigh_words(word_pairs(in[2], in[3], half), jpeg_forward_factors[k] + 2));
            halves[half] = _mm256_srai_epi32(_mm256_add_epi32(sum, rounding), shift);
        }
        lines[k] = _mm256_packs_epi32(halves[0], halves[1]);
    }
}

/* A quarter more than each size keeps it off the ties, and far enough for floats to be right. */
static inline vector divide_row(vector row, const float reciprocals[8])
{
    vector sizes = _mm256_abs_epi16(row), halves[2];
    for (int half = 0; half < 2; half++) {
        floats size = _mm256_cvtepi32_ps(word_pairs(sizes, words_of(0), half)) + 0.25F;
        halves[half] = _mm256_cvtps_epi32(size * (floats)load_sixteen(reciprocals + 4 * half));
    }
    return _mm256_sign_epi16(_mm256_packs_epi32(halves[0], halves[1]), row);
}

static void quantise_avx2(const uint8_t *in, ptrdiff_t stride, int16_t *blocks, int count,
                          const struct jpeg_divisors *divisors)
{
    for (int n = 0; n < count; n += 2, in += 16, blocks += 128) {
        vector lines[8];
        for (int y = 0; y < 8; y++)
            lines[y] = _mm256_sub_epi16(
                _mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)(in + y * stride))),
                words_of(128));
        transpose_blocks(lines);
        forward_pass(lines, JPEG_FORWARD_ROW_SHIFT);
        transpose_blocks(lines);
        forward_pass(lines, JPEG_FORWARD_COLUMN_SHIFT);
        int16_t rows[2][64];
        for (int y = 0; y < 8; y++)
            _mm256_storeu2_m128i((__m128i *)(rows[1] + 8 * y), (__m128i *)(rows[0] + 8 * y),
                                 divide_row(lines[y], divisors->reciprocals + 8 * y));
        for (int i = 0; i < 64; i++) {
            int place = jpeg_zigzag[i];
            blocks[i] = rows[0][place];
            blocks[64 + i] = rows[1][place];
        }
    }
}

void lossy_dsp_init_avx2(struct lossy_dsp *dsp)
{
    dsp->chroma = chroma_avx2;
    dsp->quantise = quantise_avx2;
}
