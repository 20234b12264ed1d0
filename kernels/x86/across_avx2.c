/* The horizontal pass. Both methods take a few outputs down all the rows before they move right, so
 * that the weights stay at hand. x86/dsp.h explains the split weights. */
#include "kernels/x86/dsp.h"

#include <immintrin.h>
#include <string.h>

/* Keeps ACROSS_SHUFFLE within ROW_SLACK, as it reads every tap of the outputs at the right edge. */
#define MAX_SHUFFLE_TAPS 32

/* A group is two vectors of sums. Side 0 has outputs 0-3 and 8-11, and side 1 has 4-7 and 12-15,
 * which is what packing puts in order. */
struct shuffle_group {
    int32_t base[2][2]; /* [side][half]: the least first input of those four outputs */
    __m256i pick[2];    /* widens each output's first two inputs, counted from its base */
    __m256i weights[];  /* per pair of taps: low, low, high. Then an odd tap: whole, whole */
};

static inline size_t shuffle_group_size(int taps)
{
    return sizeof(struct shuffle_group) + (taps / 2 * 3 + taps % 2 * 2) * sizeof(__m256i);
}

static inline __m256i load_halves(const void *low, const void *high)
{
    return _mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128(low)),
                                   _mm_loadu_si128(high), 1);
}

static inline __m256i load_side(const int32_t *group, int side)
{
    return load_halves(group + 4 * side, group + 4 * side + 8);
}

/* Returns each output's distance from its base. */
static __m256i pack_picks(struct shuffle_group *group, const int32_t *first, int side)
{
    __m256i firsts = load_side(first, side);
    __m256i base = _mm256_min_epi32(firsts, _mm256_shuffle_epi32(firsts, 0x4e));
    base = _mm256_min_epi32(base, _mm256_shuffle_epi32(base, 0xb1));
    __m256i offset = _mm256_sub_epi32(firsts, base);
    group->base[side][0] = _mm256_extract_epi32(base, 0);
    group->base[side][1] = _mm256_extract_epi32(base, 4);
    group->pick[side] = _mm256_add_epi32(_mm256_or_si256(offset, _mm256_slli_epi32(offset, 16)),
                                         _mm256_set1_epi32(0x80018000));
    return offset;
}

static void pack_weights(__m256i *out, const int32_t *weights, int taps)
{
    __m256i half = _mm256_set1_epi32(0x8000), high[2];
    for (; taps >= 2; taps -= 2, weights += 2 * TAP_GROUP, out += 3) {
        for (int side = 0; side < 2; side++) {
            __m256i a = load_side(weights, side), b = load_side(weights + TAP_GROUP, side);
            out[side] = _mm256_blend_epi16(a, _mm256_slli_epi32(b, 16), 0xaa);
            high[side] = _mm256_blend_epi16(_mm256_srli_epi32(_mm256_add_epi32(a, half), 16),
                                            _mm256_add_epi32(b, half), 0xaa);
        }
        out[2] = _mm256_packs_epi16(high[0], high[1]);
    }
    for (int side = 0; taps && side < 2; side++)
        out[side] = load_side(weights, side);
}

/* Fails if one load cannot serve four taps of four outputs. */
static bool plan_shuffle(struct across *across)
{
    const struct taps *taps = &across->taps;
    if (taps->most > MAX_SHUFFLE_TAPS)
        return false;
    __m256i limit = _mm256_set1_epi32(16 - (taps->most < 4 ? taps->most : 4));
    uint8_t *next = across->packed;
    for (int x = 0; x < taps->count; x += TAP_GROUP, next += shuffle_group_size(taps->most)) {
        struct shuffle_group *group = (struct shuffle_group *)next;
        for (int side = 0; side < 2; side++) {
            __m256i offset = pack_picks(group, taps->first + x, side);
            if (_mm256_movemask_epi8(_mm256_cmpgt_epi32(offset, limit)))
                return false;
        }
        pack_weights(group->weights, taps_weights(taps, x), taps->most);
    }
    return true;
}

/* What a group keeps in registers on its way down the rows. */
struct picker {
    ptrdiff_t base[2][2];
    __m256i pick[2][2]; /* [side][which pair of a load's four taps] */
    __m256i last[2];    /* for an odd tap */
};

SPECIALISED struct picker picker_of(const struct shuffle_group *group, int taps)
{
    struct picker picker;
    for (int side = 0; side < 2; side++) {
        picker.base[side][0] = group->base[side][0];
        picker.base[side][1] = group->base[side][1];
        picker.pick[side][0] = group->pick[side];
        picker.pick[side][1] = _mm256_add_epi32(group->pick[side], _mm256_set1_epi32(0x20002));
        picker.last[side] = _mm256_or_si256(taps & 2 ? picker.pick[side][1] : picker.pick[side][0],
                                            _mm256_set1_epi32(0x800000));
    }
    return picker;
}

struct sums {
    __m256i low[2], high;
};

SPECIALISED void add_pair(struct sums *sums, const __m256i inputs[2], const struct picker *picker,
                          int pair, const __m256i *weights)
{
    __m256i a = _mm256_shuffle_epi8(inputs[0], picker->pick[0][pair]);
    __m256i b = _mm256_shuffle_epi8(inputs[1], picker->pick[1][pair]);
    sums->low[0] = _mm256_add_epi32(sums->low[0], _mm256_madd_epi16(a, weights[0]));
    sums->low[1] = _mm256_add_epi32(sums->low[1], _mm256_madd_epi16(b, weights[1]));
    sums->high =
        _mm256_add_epi16(sums->high, _mm256_maddubs_epi16(_mm256_packus_epi16(a, b), weights[2]));
}

/* Adds one to four taps, which share their loads. */
SPECIALISED void add_taps(struct sums *sums, const uint8_t *row, const struct picker *picker,
                          const __m256i *weights, int taps)
{
    __m256i inputs[2] = {load_halves(row + picker->base[0][0], row + picker->base[0][1]),
                         load_halves(row + picker->base[1][0], row + picker->base[1][1])};
    if (taps >= 2)
        add_pair(sums, inputs, picker, 0, weights);
    if (taps == 4)
        add_pair(sums, inputs, picker, 1, weights + 3);
    for (int side = 0; side < 2 * (taps & 1); side++) {
        __m256i last = _mm256_shuffle_epi8(inputs[side], picker->last[side]);
        sums->low[side] = _mm256_add_epi32(sums->low[side],
                                           _mm256_mullo_epi32(last, weights[taps / 2 * 3 + side]));
    }
}

/* Sixteen outputs, as words that are still to be clipped. */
SPECIALISED __m256i shuffle_row(const uint8_t *row, const struct picker *picker,
                                const __m256i *weights, int taps)
{
    struct sums sums = {0};
    for (; taps >= 4; taps -= 4, row += 4, weights += 6)
        add_taps(&sums, row, picker, weights, 4);
    if (taps)
        add_taps(&sums, row, picker, weights, taps);
    __m256i low =
        _mm256_packs_epi32(_mm256_srai_epi32(sums.low[0], 16), _mm256_srai_epi32(sums.low[1], 16));
    return _mm256_mulhrs_epi16(_mm256_add_epi16(sums.high, low), _mm256_set1_epi16(1 << 9));
}

SPECIALISED void shuffle_group(const struct shuffle_group *restrict group, int taps,
                               const uint8_t *const *in, uint8_t *const *out, int rows, ptrdiff_t x)
{
    struct picker picker = picker_of(group, taps);
    for (int row = 0; row < rows; row += 2) {
        int next = row + 1 < rows ? row + 1 : row;
        __m256i both = _mm256_packus_epi16(shuffle_row(in[row], &picker, group->weights, taps),
                                           shuffle_row(in[next], &picker, group->weights, taps));
        both = _mm256_permute4x64_epi64(both, 0xd8);
        _mm_storeu_si128((__m128i *)(out[row] + x), _mm256_castsi256_si128(both));
        _mm_storeu_si128((__m128i *)(out[next] + x), _mm256_extracti128_si256(both, 1));
    }
}

SPECIALISED void shuffle(const struct across *across, int taps, const uint8_t *const *in,
                         uint8_t *const *out, int rows)
{
    const uint8_t *next = across->packed;
    for (int x = 0; x < across->taps.count; x += TAP_GROUP, next += shuffle_group_size(taps))
        shuffle_group((const struct shuffle_group *)next, taps, in, out, rows, x);
}

/* Eight outputs, each with the same number of chunks of sixteen taps. */
struct dot_group {
    int32_t start[8];
    __m256i weights[]; /* [output][chunk][low, high] */
};

static inline size_t dot_group_size(int chunks)
{
    return sizeof(struct dot_group) + sizeof(__m256i) * 8 * 2 * chunks;
}

static inline int dot_chunks(const struct taps *taps)
{
    return (taps->most + 15) / 16;
}

/* An output near the right edge starts early, on weights of zero, so that it ends in the row. */
static void plan_dot(struct across *across)
{
    const struct taps *taps = &across->taps;
    int chunks = dot_chunks(taps), latest = taps->inputs - taps->most;
    for (int x = 0; x < (taps->count + 7) / 8 * 8; x++) {
        struct dot_group *group =
            (struct dot_group *)((uint8_t *)across->packed + x / 8 * dot_group_size(chunks));
        int early = taps->first[x] > latest ? taps->first[x] - latest : 0;
        group->start[x % 8] = taps->first[x] - early;
        int16_t *words = (int16_t *)(group->weights + x % 8 * 2 * chunks);
        memset(words, 0, sizeof(__m256i) * 2 * chunks);
        const int32_t *weight = taps_weights(taps, x);
        for (int tap = early; tap < early + taps->length[x]; tap++, weight += TAP_GROUP) {
            words[tap / 16 * 32 + tap % 16] = weight_low(*weight);
            words[tap / 16 * 32 + tap % 16 + 16] = (int16_t)weight_high(*weight);
        }
    }
}

/* Eight parts of one output's sum. */
SPECIALISED __m256i dot_output(const uint8_t *row, const struct dot_group *group, int output,
                               int chunks)
{
    const __m256i *weights = group->weights + output * 2 * chunks;
    const __m128i *in = (const __m128i *)(row + group->start[output]);
    __m256i low = _mm256_setzero_si256(), high = low;
    for (int chunk = 0; chunk < chunks; chunk++) {
        __m256i inputs = _mm256_cvtepu8_epi16(_mm_loadu_si128(in + chunk));
        low = _mm256_add_epi32(low, _mm256_madd_epi16(inputs, weights[2 * chunk]));
        high = _mm256_add_epi32(high, _mm256_madd_epi16(inputs, weights[2 * chunk + 1]));
    }
    return _mm256_add_epi32(low, _mm256_slli_epi32(high, 16));
}

/* Two parts of each of two outputs' sums in each half, alternating. */
SPECIALISED __m256i dot_two(const uint8_t *row, const struct dot_group *group, int output,
                            int chunks)
{
    __m256i a = dot_output(row, group, output, chunks);
    __m256i b = dot_output(row, group, output + 1, chunks);
    return _mm256_add_epi32(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
}

/* Four outputs' levels, still to be clipped. */
SPECIALISED __m128i dot_four(const uint8_t *row, const struct dot_group *group, int output,
                             int chunks)
{
    __m256i a = dot_two(row, group, output, chunks), b = dot_two(row, group, output + 2, chunks);
    __m256i halves = _mm256_add_epi32(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
    __m128i sums =
        _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
    return _mm_srai_epi32(_mm_add_epi32(sums, _mm_set1_epi32(1 << (WEIGHT_BITS - 1))), WEIGHT_BITS);
}

SPECIALISED void dot(const struct across *across, int chunks, const uint8_t *const *in,
                     uint8_t *const *out, int rows)
{
    const uint8_t *next = across->packed;
    for (int x = 0; x < across->taps.count; x += 8, next += dot_group_size(chunks)) {
        const struct dot_group *group = (const struct dot_group *)next;
        for (int row = 0; row < rows; row++) {
            __m128i words = _mm_packs_epi32(dot_four(in[row], group, 0, chunks),
                                            dot_four(in[row], group, 4, chunks));
            _mm_storeu_si64(out[row] + x, _mm_packus_epi16(words, words));
        }
    }
}

static void resize_by_dot(const struct across *across, const uint8_t *const *in,
                          uint8_t *const *out, int rows)
{
    switch (dot_chunks(&across->taps)) {
    case 1:
        return dot(across, 1, in, out, rows);
    case 2:
        return dot(across, 2, in, out, rows);
    case 3:
        return dot(across, 3, in, out, rows);
    default:
        return dot(across, dot_chunks(&across->taps), in, out, rows);
    }
}

void plan_across_avx2(struct across *across)
{
    across->method = plan_shuffle(across) ? ACROSS_SHUFFLE : ACROSS_DOT;
    if (across->method == ACROSS_DOT)
        plan_dot(across);
}

void resize_across_avx2(const struct across *across, const uint8_t *const *in, uint8_t *const *out,
                        int rows)
{
    if (across->method == ACROSS_DOT)
        return resize_by_dot(across, in, out, rows);
    switch (across->taps.most) {
    case 1:
        return shuffle(across, 1, in, out, rows);
    case 2:
        return shuffle(across, 2, in, out, rows);
    case 3:
        return shuffle(across, 3, in, out, rows);
    case 4:
        return shuffle(across, 4, in, out, rows);
    case 5:
        return shuffle(across, 5, in, out, rows);
    case 6:
        return shuffle(across, 6, in, out, rows);
    case 7:
        return shuffle(across, 7, in, out, rows);
    case 8:
        return shuffle(across, 8, in, out, rows);
    default:
        return shuffle(across, across->taps.most, in, out, rows);
    }
}
