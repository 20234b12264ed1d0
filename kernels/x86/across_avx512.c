/* The horizontal pass. vpermb brings four taps to each of sixteen lanes, and vpdpbusd multiplies
 * them by the weights, one signed byte of each at a time. From a ratio of about 4, a vector takes
 * sixteen taps of four outputs instead. Ratios over about 16 are left to AVX2. */
#include "kernels/x86/dsp.h"

#include <immintrin.h>

struct permute_group {
    int32_t base;
    __m512i pick;         /* each output's first four inputs, counted from the base */
    __m512i weights[][3]; /* per four taps: their weights' bytes, least significant first */
};

/* A group in four parts. In each, the n-th 128 bits have the n-th four taps of a step. */
struct spread_group {
    int32_t base[4];
    __m512i pick[4];
    __m512i weights[][4][3];
};

static inline int steps_of(const struct taps *taps)
{
    return (taps->most + 15) / 16;
}

static inline size_t spread_size(int steps)
{
    return sizeof(struct spread_group) + sizeof(__m512i) * 4 * 3 * steps;
}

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

/* Where to load from for `count` outputs, or -1 if 64 bytes do not hold their first `reach` taps.
 * The inputs rise or fall steadily. The last load must start inside the row. */
static int choose_base(const struct taps *taps, int x, int count, int reach)
{
    int left = taps->first[x], right = taps->first[x + count - 1];
    int base = left < right ? left : right, latest = taps->inputs - taps->most;
    base = base < latest ? base : latest;
    int end = (left < right ? right : left) + (taps->most < reach ? taps->most : reach);
    return end - base > 64 ? -1 : base;
}

/* The four inputs from each of `firsts`, counted from the base. */
static inline __m512i pick_from(__m512i firsts, int base)
{
    __m512i offset = _mm512_sub_epi32(firsts, _mm512_set1_epi32(base));
    return _mm512_add_epi32(_mm512_mullo_epi32(offset, _mm512_set1_epi32(0x01010101)),
                            _mm512_set1_epi32(0x03020100));
}

static bool plan_permute(struct across *across)
{
    const struct taps *taps = &across->taps;
    int quads = quads_of(taps);
    uint8_t *next = across->packed;
    for (int x = 0; x < taps->count; x += TAP_GROUP, next += group_size(quads)) {
        struct permute_group *group = (struct permute_group *)next;
        if ((group->base = choose_base(taps, x, TAP_GROUP, 4)) < 0)
            return false;
        group->pick = pick_from(_mm512_loadu_si512(taps->first + x), group->base);
        for (int quad = 0; quad < quads; quad++)
            pack_quad(group->weights[quad], taps_weights(taps, x) + 4 * quad * TAP_GROUP,
                      taps->most - 4 * quad);
    }
    return true;
}

static void spread_weights(struct spread_group *group, const struct taps *taps, int x)
{
    for (int quad = 0; quad < 4 * steps_of(taps); quad++) {
        int tap = 4 * quad < taps->most ? 4 * quad : taps->most;
        __m512i bytes[3];
        pack_quad(bytes, taps_weights(taps, x) + tap * TAP_GROUP, taps->most - tap);
        for (int part = 0; part < 4; part++)
            for (int i = 0; i < 3; i++)
                ((__m128i *)&group->weights[quad / 4][part][i])[quad % 4] =
                    ((__m128i *)&bytes[i])[part];
    }
}

static bool plan_spread(struct across *across)
{
    const struct taps *taps = &across->taps;
    __m512i further = _mm512_setr_epi32(0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8, 8, 12, 12, 12, 12);
    uint8_t *next = across->packed;
    for (int x = 0; x < taps->count; x += TAP_GROUP, next += spread_size(steps_of(taps))) {
        struct spread_group *group = (struct spread_group *)next;
        for (int part = 0; part < 4; part++) {
            if ((group->base[part] = choose_base(taps, x + 4 * part, 4, 16)) < 0)
                return false;
            __m128i firsts = _mm_loadu_si128((const __m128i *)(taps->first + x) + part);
            group->pick[part] = pick_from(_mm512_add_epi32(_mm512_broadcast_i32x4(firsts), further),
                                          group->base[part]);
        }
        spread_weights(group, taps, x);
    }
    return true;
}

/* Where a vector of sums gets its inputs and weights, in each of `count` loads. */
struct terms {
    __m512i pick;
    const uint8_t *inputs;
    const __m512i *weights;
    int count, inputs_apart, weights_apart;
};

static inline __m512i load_inputs(struct terms terms, int i)
{
    return _mm512_permutexvar_epi8(terms.pick,
                                   _mm512_loadu_si512(terms.inputs + i * terms.inputs_apart));
}

/* One sum, shifted between the weights' bytes, takes the fewest instructions. */
SPECIALISED __m512i weigh_few(struct terms terms, __m512i sum)
{
    __m512i inputs[2] = {load_inputs(terms, 0), load_inputs(terms, terms.count - 1)};
    for (int byte = 2; byte >= 0; byte--) {
        for (int i = 0; i < terms.count; i++)
            sum =
                _mm512_dpbusd_epi32(sum, inputs[i], terms.weights[i * terms.weights_apart + byte]);
        sum = byte ? _mm512_slli_epi32(sum, 8) : sum;
    }
    return sum;
}

/* A sum for each byte waits less. */
SPECIALISED __m512i weigh_many(struct terms terms, __m512i high)
{
    __m512i sums[3] = {_mm512_setzero_si512(), _mm512_setzero_si512(), high};
    for (int i = 0; i < terms.count; i++) {
        __m512i inputs = load_inputs(terms, i);
        for (int byte = 0; byte < 3; byte++)
            sums[byte] = _mm512_dpbusd_epi32(sums[byte], inputs,
                                             terms.weights[i * terms.weights_apart + byte]);
    }
    return _mm512_add_epi32(_mm512_add_epi32(sums[0], _mm512_slli_epi32(sums[1], 8)),
                            _mm512_slli_epi32(sums[2], 16));
}

/* The terms' sum, plus `bias`, which is a multiple of 65536. */
SPECIALISED __m512i weigh(struct terms terms, int bias)
{
    __m512i high = _mm512_set1_epi32(bias >> 16);
    return terms.count <= 2 ? weigh_few(terms, high) : weigh_many(terms, high);
}

SPECIALISED __m512i permute_row(const uint8_t *row, const struct permute_group *group, int quads)
{
    struct terms terms = {
        group->pick, row + group->base, (const __m512i *)group->weights, quads, 4, 3};
    return weigh(terms, 1 << (WEIGHT_BITS - 1));
}

/* Adds each odd 128 bits to those before them, for `a` and then for `b`. */
static inline __m512i fold(__m512i a, __m512i b)
{
    return _mm512_add_epi32(_mm512_shuffle_i32x4(a, b, 0x88), _mm512_shuffle_i32x4(a, b, 0xdd));
}

SPECIALISED __m512i spread_row(const uint8_t *row, const struct spread_group *group, int steps)
{
    __m512i parts[4];
    for (int part = 0; part < 4; part++) {
        const __m512i *weights = (const __m512i *)group->weights + 3 * part;
        struct terms terms = {group->pick[part], row + group->base[part], weights, steps, 16, 12};
        parts[part] = weigh(terms, 1 << (WEIGHT_BITS - 3)); /* four are added up */
    }
    return fold(fold(parts[0], parts[1]), fold(parts[2], parts[3]));
}

/* The constants that a loop is compiled for. */
struct way {
    bool spread;
    int loads; /* its quads or steps */
};

/* Sixteen outputs, still to be clipped. */
SPECIALISED __m512i mix_row(const uint8_t *row, const void *group, struct way way)
{
    return _mm512_srai_epi32(way.spread ? spread_row(row, group, way.loads)
                                        : permute_row(row, group, way.loads),
                             WEIGHT_BITS);
}

/* Four rows share their packing. The last row stands in for any that are missing. */
SPECIALISED void mix_group(const void *restrict group, struct way way, const uint8_t *const *in,
                           uint8_t *const *out, int rows, ptrdiff_t x)
{
    __m512i by_row = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    for (int a = 0, last = rows - 1; a < rows; a += 4) {
        int b = a + 1 < last ? a + 1 : last, c = a + 2 < last ? a + 2 : last;
        int d = a + 3 < last ? a + 3 : last;
        __m512i ab = _mm512_packs_epi32(mix_row(in[a], group, way), mix_row(in[b], group, way));
        __m512i cd = _mm512_packs_epi32(mix_row(in[c], group, way), mix_row(in[d], group, way));
        __m512i levels = _mm512_permutexvar_epi32(by_row, _mm512_packus_epi16(ab, cd));
        _mm_storeu_si128((__m128i *)(out[a] + x), _mm512_castsi512_si128(levels));
        _mm_storeu_si128((__m128i *)(out[b] + x), _mm512_extracti32x4_epi32(levels, 1));
        _mm_storeu_si128((__m128i *)(out[c] + x), _mm512_extracti32x4_epi32(levels, 2));
        _mm_storeu_si128((__m128i *)(out[d] + x), _mm512_extracti32x4_epi32(levels, 3));
    }
}

SPECIALISED void mix(const struct across *across, struct way way, const uint8_t *const *in,
                     uint8_t *const *out, int rows)
{
    const uint8_t *next = across->packed;
    size_t size = way.spread ? spread_size(way.loads) : group_size(way.loads);
    for (int x = 0; x < across->taps.count; x += TAP_GROUP, next += size)
        mix_group(next, way, in, out, rows, x);
}

SPECIALISED void mix_by_loads(const struct across *across, struct way way, const uint8_t *const *in,
                              uint8_t *const *out, int rows)
{
    if (way.loads == 1)
        mix(across, (struct way){way.spread, 1}, in, out, rows);
    else if (way.loads == 2)
        mix(across, (struct way){way.spread, 2}, in, out, rows);
    else if (way.loads == 3)
        mix(across, (struct way){way.spread, 3}, in, out, rows);
    else if (way.loads == 4 && !way.spread)
        mix(across, (struct way){false, 4}, in, out, rows);
    else
        mix(across, way, in, out, rows);
}

void plan_across_avx512(struct across *across)
{
    if (plan_permute(across))
        across->method = ACROSS_PERMUTE;
    else if (plan_spread(across))
        across->method = ACROSS_SPREAD;
    else
        plan_across_avx2(across);
}

void resize_across_avx512(const struct across *across, const uint8_t *const *in,
                          uint8_t *const *out, int rows)
{
    if (across->method == ACROSS_PERMUTE)
        mix_by_loads(across, (struct way){false, quads_of(&across->taps)}, in, out, rows);
    else if (across->method == ACROSS_SPREAD)
        mix_by_loads(across, (struct way){true, steps_of(&across->taps)}, in, out, rows);
    else
        resize_across_avx2(across, in, out, rows);
}
