/* The weights of four outputs at a time. Each lane does what taps.c does, in the same order. */
#include "kernels/x86/dsp.h"

#include <immintrin.h>
#include <math.h>

#include "kernels/sine.h"

/* Raw weights wait here for their total. Any more are worked out twice. */
#define KEPT_TAPS 128

static inline __m256d all(double value)
{
    return _mm256_set1_pd(value);
}

static inline __m256d below(__m256d a, __m256d b)
{
    return _mm256_cmp_pd(a, b, _CMP_LT_OQ);
}

static inline __m256d sine(__m256d x)
{
    __m256d turns = _mm256_floor_pd(x * M_1_PI + 0.5);
    __m256d rest = x - turns * SINE_PI_HIGH - turns * SINE_PI_LOW;
    __m256d square = rest * rest, sum = all(sine_series[0]);
    for (int i = 1; i < SINE_TERMS; i++)
        sum = sum * square + sine_series[i];
    /* Adding 2^52 leaves a whole number in the low bits, so that its parity shifts to the sign. */
    __m256i sign = _mm256_slli_epi64(_mm256_castpd_si256(turns + 0x1p52), 63);
    return _mm256_xor_pd(rest + rest * square * sum, _mm256_castsi256_pd(sign));
}

static inline __m256d sinc(__m256d x)
{
    return _mm256_blendv_pd(all(1), sine(x * M_PI) / (x * M_PI), below(all(0), x));
}

SPECIALISED __m256d filter_at(enum filter filter, __m256d x)
{
    x = _mm256_andnot_pd(all(-0.0), x);
    if (filter == FILTER_BILINEAR)
        return _mm256_max_pd(1 - x, all(0));
    if (filter == FILTER_LANCZOS)
        return _mm256_and_pd(sinc(x) * sinc(x / 3), below(x, all(3)));
    __m256d outer = _mm256_and_pd((((x - 5) * x + 8) * x - 4) * -0.5, below(x, all(2)));
    return _mm256_blendv_pd(outer, (1.5 * x - 2.5) * x * x + 1, below(x, all(1)));
}

struct outputs {
    __m256d end, centre;
};

SPECIALISED __m256d raw_weight(struct outputs outputs, __m256d input, enum filter filter,
                               double step)
{
    return _mm256_and_pd(filter_at(filter, (input - outputs.centre + 0.5) * step),
                         below(input, outputs.end));
}

static inline __m256d load_as_doubles(const int32_t *values)
{
    return _mm256_cvtepi32_pd(_mm_load_si128((const __m128i *)values));
}

static inline void store_weight(int32_t *out, __m256d raw, __m256d total, int bits)
{
    __m256d weight = raw / total * (double)(1 << bits);
    __m256d half = _mm256_or_pd(_mm256_and_pd(weight, all(-0.0)), all(0.5));
    _mm_store_si128((__m128i *)out, _mm_sll_epi32(_mm256_cvttpd_epi32(weight + half),
                                                  _mm_cvtsi32_si128(WEIGHT_BITS - bits)));
}

SPECIALISED void weigh(struct taps taps, enum filter filter, double step)
{
    for (int i = 0; i < taps_groups(taps.count) * TAP_GROUP; i += 4) {
        __m256d first = load_as_doubles(taps.first + i) + (double)taps.origin;
        struct outputs outputs = {first + load_as_doubles(taps.length + i),
                                  _mm256_load_pd(taps.centre + i)};
        __m256d kept[KEPT_TAPS], total = all(0), input = first;
        for (int tap = 0; tap < taps.most; tap++, input += 1) {
            __m256d raw = raw_weight(outputs, input, filter, step);
            total += raw;
            if (tap < KEPT_TAPS)
                kept[tap] = raw;
        }
        int32_t *out = taps_weights(&taps, i);
        for (int tap = 0; tap < taps.most; tap++, out += TAP_GROUP)
            store_weight(out,
                         tap < KEPT_TAPS ? kept[tap]
                                         : raw_weight(outputs, first + (double)tap, filter, step),
                         total, taps.bits);
    }
}

void weigh_avx2(const struct taps *taps, enum filter filter, double step)
{
    if (filter == FILTER_BILINEAR)
        weigh(*taps, FILTER_BILINEAR, step);
    else if (filter == FILTER_BICUBIC)
        weigh(*taps, FILTER_BICUBIC, step);
    else
        weigh(*taps, FILTER_LANCZOS, step);
}
