/* The decoder's kernels for AVX2. */
#include <immintrin.h>

#include "kernels/jpeg/dsp.h"
#include "kernels/jpeg/lane_loops.h"

static inline __m256i load(const void *from)
{
    return _mm256_loadu_si256(from);
}

static inline void store(void *to, __m256i value)
{
    _mm256_storeu_si256(to, value);
}

/* The same two 16-bit numbers in every 32 bits. */
static inline __m256i word_pairs(int low, int high)
{
    return _mm256_set1_epi32((int)((uint32_t)high << 16 | (uint16_t)low));
}

/* A bit for each of 64 bytes that is 0xff. */
static inline uint64_t find_stuffed(__m256i low, __m256i high)
{
    __m256i ones = _mm256_set1_epi8(-1);
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(low, ones)) |
           (uint64_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(high, ones)) << 32;
}

static size_t unstuff_avx2(uint8_t *out, const uint8_t **in, const uint8_t *end)
{
    const uint8_t *at = *in;
    size_t size = 0;
    while (at < end) {
        __m256i low = load(at), high = load(at + 32);
        store(out + size, low);
        store(out + size + 32, high);
        uint64_t stuffed = find_stuffed(low, high);
        ptrdiff_t left = end - at;
        if (!stuffed && left >= 64) {
            at += 64;
            size += 64;
            continue;
        }
        ptrdiff_t plain = stuffed ? __builtin_ctzll(stuffed) : 64;
        plain = plain < left ? plain : left;
        at += plain;
        size += plain;
        if (at == end || at[1] != 0)
            break;
        at += 2;
        size++;
    }
    *in = at;
    return size;
}

static size_t count_stuffed_avx2(const uint8_t *bytes, size_t size)
{
    size_t count = 0;
    for (; size >= 64; size -= 64, bytes += 64)
        count += __builtin_popcountll(find_stuffed(load(bytes), load(bytes + 32)));
    uint64_t rest = find_stuffed(load(bytes), load(bytes + 32));
    return count + __builtin_popcountll(rest & ((1ULL << size) - 1));
}

static inline __m256i weigh(__m256i pairs, int low, int high)
{
    return _mm256_madd_epi16(pairs, word_pairs(low, high));
}

/* jpeg_idct_pass eight times over. `in` has inputs 0 and 4, 2 and 6, 1 and 3, 5 and 7 side by side.
 * `out` gets outputs 0 and 1, 2 and 3, ... as 16 bits: in each half, four of one, then four of the
 * other. */
static inline void idct_pass(__m256i out[4], const __m256i in[4], int bias, int shift)
{
    __m256i sum = _mm256_add_epi32(weigh(in[0], 8192, 8192), _mm256_set1_epi32(bias));
    __m256i difference = _mm256_add_epi32(weigh(in[0], 8192, -8192), _mm256_set1_epi32(bias));
    __m256i outer = weigh(in[1], 10703, 4433), inner = weigh(in[1], 4433, -10704);
    __m256i even[4] = {_mm256_add_epi32(sum, outer), _mm256_add_epi32(difference, inner),
                       _mm256_sub_epi32(difference, inner), _mm256_sub_epi32(sum, outer)};
    __m256i odd[4] = {
        _mm256_add_epi32(weigh(in[2], 11363, 9633), weigh(in[3], 6437, 2260)),
        _mm256_add_epi32(weigh(in[2], 9633, -2259), weigh(in[3], -11362, -6436)),
        _mm256_add_epi32(weigh(in[2], 6437, -11362), weigh(in[3], 2261, 9633)),
        _mm256_add_epi32(weigh(in[2], 2260, -6436), weigh(in[3], 9633, -11363)),
    };
    __m256i values[8];
    for (int i = 0; i < 4; i++) {
        values[i] = _mm256_srai_epi32(_mm256_add_epi32(even[i], odd[i]), shift);
        values[7 - i] = _mm256_srai_epi32(_mm256_sub_epi32(even[i], odd[i]), shift);
    }
    for (int i = 0; i < 4; i++)
        out[i] = _mm256_packs_epi32(values[2 * i], values[2 * i + 1]);
}

#define PICK(a, b, which) \
    _mm256_castps_si256(_mm256_shuffle_ps(_mm256_castsi256_ps(a), _mm256_castsi256_ps(b), which))

/* From the first pass's rows to the second's pairs of columns. */
static inline void transpose(__m256i out[4], const __m256i in[4])
{
    __m256i top_even = PICK(in[0], in[1], 0x88), top_odd = PICK(in[0], in[1], 0xdd);
    __m256i bottom_even = PICK(in[2], in[3], 0x88), bottom_odd = PICK(in[2], in[3], 0xdd);
    out[0] = _mm256_permute2x128_si256(top_even, bottom_even, 0x20);
    out[1] = _mm256_permute2x128_si256(top_odd, bottom_odd, 0x20);
    out[2] = _mm256_permute2x128_si256(top_even, bottom_even, 0x31);
    out[3] = _mm256_permute2x128_si256(top_odd, bottom_odd, 0x31);
}

static inline void store_two_rows(uint8_t *out, ptrdiff_t stride, __m128i rows)
{
    _mm_storel_epi64((__m128i *)out, rows);
    _mm_storeh_pi((__m64 *)(out + stride), _mm_castsi128_ps(rows));
}

static inline void store_block(uint8_t *out, ptrdiff_t stride, const __m256i columns[4])
{
    __m256i by_row = _mm256_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15, 0, 4, 8,
                                      12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    __m256i left = _mm256_shuffle_epi8(_mm256_packus_epi16(columns[0], columns[1]), by_row);
    __m256i right = _mm256_shuffle_epi8(_mm256_packus_epi16(columns[2], columns[3]), by_row);
    __m256i upper = _mm256_unpacklo_epi32(left, right), lower = _mm256_unpackhi_epi32(left, right);
    store_two_rows(out, stride, _mm256_castsi256_si128(upper));
    store_two_rows(out + 2 * stride, stride, _mm256_castsi256_si128(lower));
    store_two_rows(out + 4 * stride, stride, _mm256_extracti128_si256(upper, 1));
    store_two_rows(out + 6 * stride, stride, _mm256_extracti128_si256(lower, 1));
}

static void idct_avx2(uint8_t *out, ptrdiff_t stride, int out_step, int16_t *blocks, int step,
                      const uint16_t *quantisers, int count)
{
    for (int n = 0; n < count; n++) {
        int16_t *block = blocks + n * step;
        __m256i pairs[4], passed[4];
        for (int i = 0; i < 4; i++) {
            pairs[i] = _mm256_mullo_epi16(load(block + 16 * i), load(quantisers + 16 * i));
            store(block + 16 * i, _mm256_setzero_si256());
        }
        idct_pass(passed, pairs, 1 << (JPEG_COLUMN_SHIFT - 1), JPEG_COLUMN_SHIFT);
        transpose(pairs, passed);
        idct_pass(passed, pairs, 257 << (JPEG_ROW_SHIFT - 1), JPEG_ROW_SHIFT); /* adds 128.5 */
        store_block(out + n * out_step, stride, passed);
    }
}

/* Each 16 bits get `low` times their low byte plus `high` times their high byte. */
static inline __m256i weigh_bytes(__m256i bytes, int low, int high)
{
    return _mm256_maddubs_epi16(bytes, _mm256_set1_epi16((short)(high << 8 | low)));
}

/* Output samples from the 16 pairs of neighbours that start at `near` and `far`. */
static inline __m256i blend_pairs(const uint8_t *near, const uint8_t *far, int left, int right,
                                  int bias)
{
    __m256i sum = _mm256_add_epi16(weigh_bytes(load(near), 3 * left, 3 * right),
                                   weigh_bytes(load(far), left, right));
    return _mm256_srli_epi16(_mm256_add_epi16(sum, _mm256_set1_epi16((short)bias)), 4);
}

static void upsample_across_avx2(uint8_t *out, const uint8_t *near, const uint8_t *far, int count,
                                 int even_bias, int odd_bias)
{
    for (int i = 0; i < count; i += 32) {
        /* Outputs 4n and 4n + 1, then 4n + 2 and 4n + 3. */
        __m256i halves[2];
        for (int k = 0; k < 2; k++) {
            __m256i even = blend_pairs(near + i + k - 1, far + i + k - 1, 1, 3, even_bias);
            __m256i odd = blend_pairs(near + i + k, far + i + k, 3, 1, odd_bias);
            halves[k] = _mm256_or_si256(even, _mm256_slli_epi16(odd, 8));
        }
        __m256i low = _mm256_unpacklo_epi16(halves[0], halves[1]);
        __m256i high = _mm256_unpackhi_epi16(halves[0], halves[1]);
        store(out + 2 * i, _mm256_permute2x128_si256(low, high, 0x20));
        store(out + 2 * i + 32, _mm256_permute2x128_si256(low, high, 0x31));
    }
}

static inline __m256i blend_down(__m256i near_and_far, int bias)
{
    __m256i sum = weigh_bytes(near_and_far, 3, 1);
    return _mm256_srli_epi16(_mm256_add_epi16(sum, _mm256_set1_epi16((short)bias)), 2);
}

static void upsample_down_avx2(uint8_t *out, const uint8_t *near, const uint8_t *far, int count,
                               int bias)
{
    for (int i = 0; i < count; i += 32) {
        __m256i a = load(near + i), b = load(far + i);
        store(out + i, _mm256_packus_epi16(blend_down(_mm256_unpacklo_epi8(a, b), bias),
                                           blend_down(_mm256_unpackhi_epi8(a, b), bias)));
    }
}

/* Green's share of eight pairs of Cb and Cr, plus Cr: 65536 - 46802 fits 16 bits. */
static inline __m256i green_offset(__m256i chroma)
{
    __m256i sum = _mm256_add_epi32(weigh(chroma, -22554, 18734), _mm256_set1_epi32(32768));
    return _mm256_srai_epi32(sum, 16);
}

/* Sixteen pixels, not yet clamped. For all 256 inputs, 1 + 13173 / 32768 rounds as red's factor
 * does; 1 + 25297 / 32768 is blue's. */
static inline void convert(__m256i rgb[3], __m256i y, __m256i cb, __m256i cr)
{
    cb = _mm256_sub_epi16(cb, _mm256_set1_epi16(128));
    cr = _mm256_sub_epi16(cr, _mm256_set1_epi16(128));
    __m256i green = _mm256_packs_epi32(green_offset(_mm256_unpacklo_epi16(cb, cr)),
                                       green_offset(_mm256_unpackhi_epi16(cb, cr)));
    rgb[0] = _mm256_add_epi16(_mm256_add_epi16(y, cr),
                              _mm256_mulhrs_epi16(cr, _mm256_set1_epi16(13173)));
    rgb[1] = _mm256_add_epi16(_mm256_sub_epi16(y, cr), green);
    rgb[2] = _mm256_add_epi16(_mm256_add_epi16(y, cb),
                              _mm256_mulhrs_epi16(cb, _mm256_set1_epi16(25297)));
}

static void to_rgb_avx2(uint8_t *const rgb[3], const uint8_t *const ycc[3], int count)
{
    uint8_t *out[3] = {rgb[0], rgb[1], rgb[2]};
    const uint8_t *in[3] = {ycc[0], ycc[1], ycc[2]};
    __m256i zero = _mm256_setzero_si256();
    for (int i = 0; i < count; i += 32) {
        __m256i y = load(in[0] + i), cb = load(in[1] + i), cr = load(in[2] + i), low[3], high[3];
        convert(low, _mm256_unpacklo_epi8(y, zero), _mm256_unpacklo_epi8(cb, zero),
                _mm256_unpacklo_epi8(cr, zero));
        convert(high, _mm256_unpackhi_epi8(y, zero), _mm256_unpackhi_epi8(cb, zero),
                _mm256_unpackhi_epi8(cr, zero));
        for (int channel = 0; channel < 3; channel++)
            store(out[channel] + i, _mm256_packus_epi16(low[channel], high[channel]));
    }
}

void jpeg_dsp_init_avx2(struct jpeg_dsp *dsp)
{
    dsp->unstuff = unstuff_avx2;
    dsp->count_stuffed = count_stuffed_avx2;
    dsp->decode_lanes = decode_lanes;
    dsp->survey_lanes = survey_lanes;
    dsp->idct = idct_avx2;
    dsp->upsample_across = upsample_across_avx2;
    dsp->upsample_down = upsample_down_avx2;
    dsp->to_rgb = to_rgb_avx2;
}
