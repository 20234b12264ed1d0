/* The horizontal pass. vpermb brings four taps to each of sixteen lanes, and vpdpbusd multiplies
 * them by the weights, one signed byte of each at a time. Ratios that spread a group over more than
 * 64 inputs are left to AVX2. */
#include "kernels/x86/dsp.h"

#include <immintrin.h>

#define MAX_QUADS 8

struct permute_group {
    int32_t base;
    __m512i pick;         /* each output's first four inputs, counted from the base */
    __m512i weights[][3]; /* per four taps: their weights' bytes, least significant first */
};

static inline int quads_of(const struct taps *taps)
{
    return (taps->most + 3) / 4;
}

static inline size_t group_size(int quads)
{
    return sizeof(struct permute_group) + sizeof(__m512i) * 3 * quads;
}

static void pack_quad(__m512i out[3], const int32_t *weights, int taps)
{
    __m512i bias = _mm512_set1_epi32(0x8080), byte = _mm512_set1_epi32(0xff);
    out[0] = out[1] = out[2] = _mm512_setzero_si512();
    for (int tap = (taps < 4 ? taps : 4) - 1; tap >= 0; tap--) {
        /* Carries one up from each byte that will be read as negative. */
        __m512i bytes =
            _mm512_add_epi32(_mm512_loadu_si512(weights + tap * TAP_GROUP), bias) ^ bias;
        for (int i = 0; i < 3; i++, bytes = _mm512_srli_epi32(bytes, 8))
            out[i] = _mm512_slli_epi32(out[i], 8) | (bytes & byte);
    }
}

static bool plan_permute(struct across *across)
{
    const struct taps *taps = &across->taps;
    int quads = quads_of(taps);
    if (quads > MAX_QUADS)
        return false;
    uint8_t *next = across->packed;
    for (int x = 0; x < taps->count; x += TAP_GROUP, next += group_size(quads)) {
        /* The inputs rise or fall steadily. The last load must start inside the row. */
        int left = taps->first[x], right = taps->first[x + TAP_GROUP - 1];
        int base = left < right ? left : right, latest = taps->inputs - taps->most;
        base = base < latest ? base : latest;
        if ((left < right ? right : left) - base + (taps->most < 4 ? taps->most : 4) > 64)
            return false;
        struct permute_group *group = (struct permute_group *)next;
        __m512i offset =
            _mm512_sub_epi32(_mm512_loadu_si512(taps->first + x), _mm512_set1_epi32(base));
        group->base = base;
        group->pick = _mm512_add_epi32(_mm512_mullo_epi32(offset, _mm512_set1_epi32(0x01010101)),
                                       _mm512_set1_epi32(0x03020100));
        for (int quad = 0; quad < quads; quad++)
            pack_quad(group->weights[quad], taps_weights(taps, x) + 4 * quad * TAP_GROUP,
                      taps->most - 4 * quad);
    }
    return true;
}

/* Sixteen outputs, still to be clipped. */
SPECIALISED __m512i permute_row(const uint8_t *row, const struct permute_group *group, int quads)
{
    __m512i inputs[MAX_QUADS], sum = _mm512_set1_epi32(1 << (WEIGHT_BITS - 1 - 16));
    for (int quad = 0; quad < quads; quad++)
        inputs[quad] =
            _mm512_permutexvar_epi8(group->pick, _mm512_loadu_si512(row + group->base + 4 * quad));
    for (int byte = 2; byte >= 0; byte--) {
        for (int quad = 0; quad < quads; quad++)
            sum = _mm512_dpbusd_epi32(sum, inputs[quad], group->weights[quad][byte]);
        sum = byte ? _mm512_slli_epi32(sum, 8) : _mm512_srai_epi32(sum, WEIGHT_BITS);
    }
    return sum;
}

/* Four rows share their packing. The last row stands in for any that are missing. */
SPECIALISED void permute_group(const struct permute_group *restrict group, int quads,
                               const uint8_t *const *in, uint8_t *const *out, int rows, ptrdiff_t x)
{
    __m512i by_row = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    for (int a = 0, last = rows - 1; a < rows; a += 4) {
        int b = a + 1 < last ? a + 1 : last, c = a + 2 < last ? a + 2 : last;
        int d = a + 3 < last ? a + 3 : last;
        __m512i ab =
            _mm512_packs_epi32(permute_row(in[a], group, quads), permute_row(in[b], group, quads));
        __m512i cd =
            _mm512_packs_epi32(permute_row(in[c], group, quads), permute_row(in[d], group, quads));
        __m512i levels = _mm512_permutexvar_epi32(by_row, _mm512_packus_epi16(ab, cd));
        _mm_storeu_si128((__m128i *)(out[a] + x), _mm512_castsi512_si128(levels));
        _mm_storeu_si128((__m128i *)(out[b] + x), _mm512_extracti32x4_epi32(levels, 1));
        _mm_storeu_si128((__m128i *)(out[c] + x), _mm512_extracti32x4_epi32(levels, 2));
        _mm_storeu_si128((__m128i *)(out[d] + x), _mm512_extracti32x4_epi32(levels, 3));
    }
}

SPECIALISED void permute(const struct across *across, int quads, const uint8_t *const *in,
                         uint8_t *const *out, int rows)
{
    const uint8_t *next = across->packed;
    for (int x = 0; x < across->taps.count; x += TAP_GROUP, next += group_size(quads))
        permute_group((const struct permute_group *)next, quads, in, out, rows, x);
}

void plan_across_avx512(struct across *across)
{
    if (plan_permute(across))
        across->method = ACROSS_PERMUTE;
    else
        plan_across_avx2(across);
}

void resize_across_avx512(const struct across *across, const uint8_t *const *in,
                          uint8_t *const *out, int rows)
{
    int quads = quads_of(&across->taps);
    if (across->method != ACROSS_PERMUTE)
        resize_across_avx2(across, in, out, rows);
    else if (quads == 1)
        permute(across, 1, in, out, rows);
    else if (quads == 2)
        permute(across, 2, in, out, rows);
    else
        permute(across, quads, in, out, rows);
}
