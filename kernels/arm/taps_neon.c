/* The weights of two outputs at a time, by the operations of kernels/weights.h in their order. */
#include "kernels/arm/dsp.h"
#include "kernels/arm/neon.h"

static inline float64x2_t where_below(float64x2_t x, float64x2_t limit, float64x2_t value,
                                      float64x2_t otherwise)
{
    return vbslq_f64(vcltq_f64(x, limit), value, otherwise);
}

SPECIALISED float64x2_t filter_of(enum filter filter, float64x2_t x)
{
    float64x2_t zero = vdupq_n_f64(0), one = vdupq_n_f64(1);
    x = vabsq_f64(x);
    if (filter == FILTER_BILINEAR)
        return where_below(x, one, 1 - x, zero);
    float64x2_t outer = where_below(x, vdupq_n_f64(2), (((x - 5) * x + 8) * x - 4) * -0.5, zero);
    return where_below(x, one, (1.5 * x - 2.5) * x * x + 1, outer);
}

static inline float64x2_t two_as_doubles(const int32_t *numbers)
{
    return vcvtq_f64_s64(vmovl_s32(vld1_s32(numbers)));
}

/* Two outputs' first inputs, the inputs after their last, and their centres. */
struct pair {
    float64x2_t first, end, centre;
};

SPECIALISED float64x2_t heights_of(enum filter filter, struct pair pair, int tap, double step)
{
    float64x2_t input = pair.first + (double)tap;
    float64x2_t heights = filter_of(filter, (input - pair.centre + 0.5) * step);
    return where_below(input, pair.end, heights, vdupq_n_f64(0));
}

SPECIALISED void weigh_by(enum filter filter, struct taps taps, double step)
{
    for (int i = 0; i < taps_groups(taps.count) * TAP_GROUP; i += 2) {
        float64x2_t first = two_as_doubles(taps.first + i) + (double)taps.origin;
        struct pair pair = {first, first + two_as_doubles(taps.length + i),
                            vld1q_f64(taps.centre + i)};
        float64x2_t total = vdupq_n_f64(0);
        for (int tap = 0; tap < taps.most; tap++)
            total += heights_of(filter, pair, tap, step);
        for (int tap = 0; tap < taps.most; tap++) {
            float64x2_t weight =
                heights_of(filter, pair, tap, step) / total * (double)(1 << taps.bits);
            weight += where_below(weight, vdupq_n_f64(0), vdupq_n_f64(-0.5), vdupq_n_f64(0.5));
            vst1_s32(
                taps_weights(&taps, i) + tap * TAP_GROUP,
                vshl_s32(vmovn_s64(vcvtq_s64_f64(weight)), vdup_n_s32(WEIGHT_BITS - taps.bits)));
        }
    }
}

void weigh_neon(const struct taps *taps, enum filter filter, double step)
{
    if (filter == FILTER_BILINEAR)
        weigh_by(FILTER_BILINEAR, *taps, step);
    else if (filter == FILTER_BICUBIC)
        weigh_by(FILTER_BICUBIC, *taps, step);
    else
        weigh_c(taps, filter, step);
}
