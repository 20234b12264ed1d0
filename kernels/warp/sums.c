#include "kernels/warp/sums.h"

#include "kernels/cpu.h"

static void add_levels_c(float *sums, const uint8_t *levels, float weight, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sums[i] += weight * (float)levels[i];
}

static void truncate_c(const float *sums, uint8_t *levels, size_t count)
{
    for (size_t i = 0; i < count; i++)
        levels[i] = truncate_sum(sums[i]);
}

static void convolve_c(const float *in, size_t step, const float *weights, int taps, float *out,
                       size_t count)
{
    for (size_t i = 0; i < count; i++)
        out[i] = convolve_one(in + i, step, weights, taps);
}

void sums_dsp_init(struct sums_dsp *dsp, unsigned cpu)
{
    *dsp = (struct sums_dsp){add_levels_c, truncate_c, convolve_c};
#ifdef HAVE_X86
    if (cpu & CPU_AVX2)
        sums_dsp_init_avx2(dsp);
#else
    (void)cpu;
#endif
}
