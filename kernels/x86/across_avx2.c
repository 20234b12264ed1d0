/* The horizontal pass at ratios up to about four, with an output in each lane. vpshufb brings the
 * taps to their lanes, from loads of 16 bytes that each serve eight outputs or four. A group of
 * outputs goes down all the rows before the next begins, so that its weights stay in registers. */
#include "kernels/x86/sums_avx2.h"

/* Every tap is read, even past the right edge, and that must stay within ROW_SLACK. */
#define MAX_TAPS 32

/* The most taps whose weights fit in registers. */
#define HELD_TAPS 4

/* A group's low sums make two vectors, its sides. By eights they hold the even and the odd outputs;
 * by fours, outputs 0-3 and 8-11, and 4-7 and 12-15. */
struct group {
    int32_t base[2][2]; /* [side][half]: where the loads start */
    __m256i pick[2];    /* [side]: widens each output's first two taps */
    __m256i pick_pairs; /* by eights: the same as bytes, for all sixteen */
    __m256i weights[];  /* per pair of taps: low, low, high. Then an odd tap: whole, whole */
};

static inline int weight_vectors(int taps)
{
    return taps / 2 * 3 + taps % 2 * 2;
}

static inline size_t group_size(int taps)
{
    return sizeof(struct group) + weight_vectors(taps) * sizeof(__m256i);
}

static inline __m256i broadcast(const void *bytes)
{
    __m256i both = _mm256_broadcastsi128_si256(_mm_loadu_si128(bytes));
    __asm__("" : "+x"(both)); /* or Clang turns load_halves back into vinserti128 */
    return both;
}

/* Unlike vinserti128, this leaves the shuffle units free. */
static inline __m256i load_halves(const void *low, const void *high)
{
    return _mm256_blend_epi32(broadcast(low), broadcast(high), 0xf0);
}

/* Of sixteen values in the order of the outputs. */
SPECIALISED __m256i load_side(enum across_method method, const int32_t *values, int side)
{
    __m256i a = load_halves(values, values + 8), b = load_halves(values + 4, values + 12);
    if (method == ACROSS_FOURS)
        return side ? b : a;
    __m256 x = _mm256_castsi256_ps(a), y = _mm256_castsi256_ps(b);
    return _mm256_castps_si256(side ? _mm256_shuffle_ps(x, y, 0xdd)
                                    : _mm256_shuffle_ps(x, y, 0x88));
}

/* Two sides of dwords, each a pair of words, become pairs of bytes in the order of the outputs. */
SPECIALISED __m256i pack_sides(enum across_method method, const __m256i sides[2])
{
    if (method == ACROSS_FOURS)
        return _mm256_packs_epi16(sides[0], sides[1]);
    return _mm256_packs_epi16(_mm256_unpacklo_epi32(sides[0], sides[1]),
                              _mm256_unpackhi_epi32(sides[0], sides[1]));
}

/* Fails if the taps that share a load do not fit in it. */
SPECIALISED bool pack_picks(enum across_method method, struct group *group, const int32_t *first,
                            int taps)
{
    int sharing = method == ACROSS_EIGHTS ? (taps & 1 ? 3 : 2) : 4;
    __m256i limit = _mm256_set1_epi32(16 - (taps < sharing ? taps : sharing));
    __m256i firsts[2] = {load_side(method, first, 0), load_side(method, first, 1)}, pairs[2];
    for (int side = 0; side < 2; side++) {
        __m256i base =
            _mm256_min_epi32(firsts[side], firsts[method == ACROSS_EIGHTS ? !side : side]);
        base = _mm256_min_epi32(base, _mm256_shuffle_epi32(base, 0x4e));
        base = _mm256_min_epi32(base, _mm256_shuffle_epi32(base, 0xb1));
        __m256i offset = _mm256_sub_epi32(firsts[side], base);
        if (_mm256_movemask_epi8(_mm256_cmpgt_epi32(offset, limit)))
            return false;
        group->base[side][0] = _mm256_extract_epi32(base, 0);
        group->base[side][1] = _mm256_extract_epi32(base, 4);
        pairs[side] =
            _mm256_add_epi32(offset | _mm256_slli_epi32(offset, 16), _mm256_set1_epi32(0x10000));
        group->pick[side] = pairs[side] | _mm256_set1_epi32(0x80008000);
    }
    group->pick_pairs = pack_sides(method, pairs);
    return true;
}

SPECIALISED void pack_weights(enum across_method method, __m256i *out, const int32_t *weights,
                              int taps)
{
    __m256i half = _mm256_set1_epi32(0x8000), high[2];
    for (; taps >= 2; taps -= 2, weights += 2 * TAP_GROUP, out += 3) {
        for (int side = 0; side < 2; side++) {
            __m256i a = load_side(method, weights, side);
            __m256i b = load_side(method, weights + TAP_GROUP, side);
            out[side] = _mm256_blend_epi16(a, _mm256_slli_epi32(b, 16), 0xaa);
            high[side] = _mm256_blend_epi16(_mm256_srli_epi32(_mm256_add_epi32(a, half), 16),
                                            _mm256_add_epi32(b, half), 0xaa);
        }
        out[2] = pack_sides(method, high);
    }
    for (int side = 0; taps && side < 2; side++)
        out[side] = load_side(method, weights, side);
}

SPECIALISED bool plan(enum across_method method, struct across *across)
{
    const struct taps *taps = &across->taps;
    if (taps->most > MAX_TAPS)
        return false;
    uint8_t *next = across->packed;
    for (int x = 0; x < taps->count; x += TAP_GROUP, next += group_size(taps->most)) {
        struct group *group = (struct group *)next;
        if (!pack_picks(method, group, taps->first + x, taps->most))
            return false;
        pack_weights(method, group->weights, taps_weights(taps, x), taps->most);
    }
    across->method = method;
    return true;
}

void plan_across_avx2(struct across *across)
{
    if (!plan(ACROSS_EIGHTS, across) && !plan(ACROSS_FOURS, across)) {
        across->method = ACROSS_DOT;
        plan_dot_avx2(across);
    }
}

/* A group, copied to where no store can reach it, so that the compiler may keep it in registers. */
struct picker {
    ptrdiff_t base[2][2];
    __m256i pairs;
    __m256i two[2][2]; /* [side]: widens the first two taps of a load, and the next two */
    __m256i one[2];    /* [side]: widens the odd tap */
    const __m256i *weights;
    __m256i held[HELD_TAPS / 2 * 3]; /* the weights, if they are few */
};

SPECIALISED void load_picker(enum across_method method, struct picker *picker,
                             const struct group *group, int taps)
{
    bool odd_is_third = method == ACROSS_EIGHTS ? taps > 1 : taps % 4 == 3;
    for (int side = 0; side < 2; side++) {
        picker->base[side][0] = group->base[side][0];
        picker->base[side][1] = group->base[side][1];
        __m256i first = group->pick[side],
                third = _mm256_add_epi32(first, _mm256_set1_epi32(0x20002));
        picker->two[side][0] = first;
        picker->two[side][1] = third;
        picker->one[side] = (odd_is_third ? third : first) | _mm256_set1_epi32(0x800000);
    }
    picker->pairs = group->pick_pairs;
    picker->weights = group->weights;
    for (int i = 0; taps <= HELD_TAPS && i < weight_vectors(taps); i++)
        picker->held[i] = group->weights[i];
}

static inline __m256i load_inputs(const uint8_t *row, const struct picker *picker, int side)
{
    return load_halves(row + picker->base[side][0], row + picker->base[side][1]);
}

/* Each pair of taps has its own load, and an odd tap shares the last. */
SPECIALISED __m256i by_eights(const uint8_t *row, const struct picker *picker, int taps)
{
    struct sums sums = {0};
    const __m256i *weights = taps <= HELD_TAPS ? picker->held : picker->weights;
    __m256i inputs = load_inputs(row, picker, 0);
    for (int tap = 0; tap + 1 < taps; tap += 2, weights += 3) {
        inputs = load_inputs(row + tap, picker, 0);
        add_pair(&sums, _mm256_shuffle_epi8(inputs, picker->pairs), weights[0], weights[1],
                 weights[2]);
    }
    if (taps & 1)
        add_single(&sums, _mm256_shuffle_epi8(inputs, picker->one[0]),
                   _mm256_shuffle_epi8(inputs, picker->one[1]), weights[0], weights[1]);
    return levels_of(sums);
}

/* Adds one to four taps, which share their loads. The sums' `even` and `odd` are the two sides. */
SPECIALISED void add_by_fours(struct sums *sums, const uint8_t *row, const struct picker *picker,
                              const __m256i *weights, int taps)
{
    __m256i inputs[2] = {load_inputs(row, picker, 0), load_inputs(row, picker, 1)};
    for (int tap = 0; tap + 1 < taps; tap += 2, weights += 3) {
        __m256i a = _mm256_shuffle_epi8(inputs[0], picker->two[0][tap / 2]);
        __m256i b = _mm256_shuffle_epi8(inputs[1], picker->two[1][tap / 2]);
        sums->even = _mm256_add_epi32(sums->even, _mm256_madd_epi16(a, weights[0]));
        sums->odd = _mm256_add_epi32(sums->odd, _mm256_madd_epi16(b, weights[1]));
        sums->high = _mm256_add_epi16(sums->high,
                                      _mm256_maddubs_epi16(_mm256_packus_epi16(a, b), weights[2]));
    }
    if (taps & 1)
        add_single(sums, _mm256_shuffle_epi8(inputs[0], picker->one[0]),
                   _mm256_shuffle_epi8(inputs[1], picker->one[1]), weights[0], weights[1]);
}

SPECIALISED __m256i by_fours(const uint8_t *row, const struct picker *picker, int taps)
{
    struct sums sums = {0};
    const __m256i *weights = taps <= HELD_TAPS ? picker->held : picker->weights;
    for (; taps >= 4; taps -= 4, row += 4, weights += 6)
        add_by_fours(&sums, row, picker, weights, 4);
    if (taps)
        add_by_fours(&sums, row, picker, weights, taps);
    __m256i low =
        _mm256_packs_epi32(_mm256_srai_epi32(sums.even, 16), _mm256_srai_epi32(sums.odd, 16));
    return round_sums(sums.high, low);
}

SPECIALISED __m256i resize_row(enum across_method method, const uint8_t *row,
                               const struct picker *picker, int taps)
{
    return method == ACROSS_EIGHTS ? by_eights(row, picker, taps) : by_fours(row, picker, taps);
}

/* Two rows share their packing. An odd row is done twice. */
SPECIALISED void resize_group(enum across_method method, const struct group *group, int taps,
                              const uint8_t *const *in, uint8_t *const *out, ptrdiff_t rows,
                              ptrdiff_t x)
{
    struct picker picker;
    load_picker(method, &picker, group, taps);
    for (ptrdiff_t row = 0; row < rows; row += 2) {
        ptrdiff_t next = row + 1 < rows ? row + 1 : row;
        __m256i both = _mm256_packus_epi16(resize_row(method, in[row], &picker, taps),
                                           resize_row(method, in[next], &picker, taps));
        both = _mm256_permute4x64_epi64(both, 0xd8);
        _mm_storeu_si128((__m128i *)(out[row] + x), _mm256_castsi256_si128(both));
        _mm_storeu_si128((__m128i *)(out[next] + x), _mm256_extracti128_si256(both, 1));
    }
}

SPECIALISED void resize(const struct across *across, int taps, const uint8_t *const *in,
                        uint8_t *const *out, int rows)
{
    const uint8_t *next = across->packed;
    for (int x = 0; x < across->taps.count; x += TAP_GROUP, next += group_size(taps)) {
        if (across->method == ACROSS_EIGHTS)
            resize_group(ACROSS_EIGHTS, (const struct group *)next, taps, in, out, rows, x);
        else
            resize_group(ACROSS_FOURS, (const struct group *)next, taps, in, out, rows, x);
    }
}

void resize_across_avx2(const struct across *across, const uint8_t *const *in, uint8_t *const *out,
                        int rows)
{
    if (across->method == ACROSS_DOT)
        return resize_by_dot_avx2(across, in, out, rows);
    switch (across->taps.most) {
    case 1:
        return resize(across, 1, in, out, rows);
    case 2:
        return resize(across, 2, in, out, rows);
    case 3:
        return resize(across, 3, in, out, rows);
    case 4:
        return resize(across, 4, in, out, rows);
    case 5:
        return resize(across, 5, in, out, rows);
    case 6:
        return resize(across, 6, in, out, rows);
    case 7:
        return resize(across, 7, in, out, rows);
    case 8:
        return resize(across, 8, in, out, rows);
    default:
        return resize(across, across->taps.most, in, out, rows);
    }
}
