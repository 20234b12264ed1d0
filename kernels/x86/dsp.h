/* The x86 kernels of struct dsp, whose header has their contracts, and what they share. */
#pragma once

#include "kernels/dsp.h"
#include "kernels/specialised.h"

/* across.method */
enum across_method {
    ACROSS_EIGHTS,  /* AVX2, an output per lane: eight outputs' inputs lie within 16 bytes */
    ACROSS_FOURS,   /* the same for four outputs */
    ACROSS_DOT,     /* AVX2, a tap per lane: any ratio */
    ACROSS_PERMUTE, /* AVX-512, an output per lane: a group's inputs lie within 64 bytes */
    ACROSS_SPREAD,  /* AVX-512, an output per four lanes: four outputs' inputs do */
};

/* Each overwrites the entries that its instruction set has. */
void dsp_init_avx2(struct dsp *dsp);
void dsp_init_avx512(struct dsp *dsp);

void weigh_avx2(const struct taps *taps, enum filter filter, double step);
void plan_across_avx2(struct across *across);
void resize_across_avx2(const struct across *across, const uint8_t *const *in, uint8_t *const *out,
                        int rows);
void plan_dot_avx2(struct across *across);
void resize_by_dot_avx2(const struct across *across, const uint8_t *const *in, uint8_t *const *out,
                        int rows);
void resize_down_avx2(const uint8_t *const *in, const int32_t *weights, int taps, uint8_t *out,
                      int size);
void store_row_avx2(const struct store *store, const uint8_t *const in[3], int width, void *out,
                    size_t plane_size);
void unfilter_row_avx2(enum row_filter filter, uint8_t *row, const uint8_t *above, size_t pixels,
                       unsigned step);

void plan_across_avx512(struct across *across);
void resize_across_avx512(const struct across *across, const uint8_t *const *in,
                          uint8_t *const *out, int rows);
void resize_down_avx512(const uint8_t *const *in, const int32_t *weights, int taps, uint8_t *out,
                        int size);
void store_row_avx512(const struct store *store, const uint8_t *const in[3], int width, void *out,
                      size_t plane_size);

/* A weight has 23 bits and a sign, and the quick multiplies take 16 or 8. So it is split:
 *
 *     weight = high * 65536 + low      level = (sum(high) + (sum(low) >> 16) + 32) >> 6
 *
 * which is exact. `low` goes through vpmaddwd and `high` through vpmaddubsw, which cannot saturate,
 * since the sizes of an output's weights add up to less than two. A tap that has no partner keeps
 * its whole weight, and joins the low sum through vpmulld. */
static inline int16_t weight_low(int32_t weight)
{
    return (int16_t)weight;
}

static inline int8_t weight_high(int32_t weight)
{
    return (int8_t)((weight + 0x8000) >> 16);
}

/* Two taps' weights, to be broadcast. */
struct weight_pair {
    uint32_t low, high;
};

static inline struct weight_pair pair_weights(int32_t a, int32_t b)
{
    uint32_t high = (uint8_t)weight_high(a) | (uint32_t)(uint8_t)weight_high(b) << 8;
    return (struct weight_pair){(uint16_t)a | (uint32_t)b << 16, high * 0x10001};
}
