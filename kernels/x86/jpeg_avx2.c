/* The JPEG decoder's kernels for AVX2, apart from the inverse DCT. */
#include "kernels/x86/jpeg_avx2.h"

#include "kernels/jpeg/lanes.h"
#include "kernels/x86/jpeg_layout.h"

int jpeg_take_steps_bmi2(struct jpeg_lanes *lanes, int count);
int jpeg_mark_steps_bmi2(struct jpeg_lanes *lanes, int count);

#define LIES_AT(member, offset) \
    _Static_assert(offsetof(struct jpeg_lanes, member) == (offset), "jpeg_layout.h is wrong")

LIES_AT(position[1], AT_POSITION + 4);
LIES_AT(slot[1], AT_SLOT + 4);
LIES_AT(table[1], AT_TABLE + 2);
LIES_AT(coefficients[1][1], AT_TABLE + 2 + TO_COEFFICIENT(1));
LIES_AT(marks[1][1], AT_TABLE + 2 + TO_MARK(1));
LIES_AT(bytes, AT_BYTES);
LIES_AT(steps[1].firsts, 8 + STEP_FIRSTS);
LIES_AT(steps[0].advance, STEP_ADVANCE);
LIES_AT(steps[0].finish, STEP_FINISH);
LIES_AT(steps[0].bits, STEP_BITS);
LIES_AT(steps[0].shift, STEP_SHIFT);
LIES_AT(steps[0].bias, STEP_BIAS);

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
    dsp->take_steps = jpeg_take_steps_bmi2;
    dsp->mark_steps = jpeg_mark_steps_bmi2;
    dsp->upsample_across = upsample_across_avx2;
    dsp->upsample_down = upsample_down_avx2;
    dsp->to_rgb = to_rgb_avx2;
    jpeg_dsp_init_idct_avx2(dsp);
}
