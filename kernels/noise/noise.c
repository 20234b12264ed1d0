#include "kernels/cpu.h"
#include "kernels/noise/field.h"

static void uniform_group(uint64_t key, uint64_t group, float *out)
{
    for (int lane = 0; lane < NOISE_LANES; lane++) {
        uint32_t words[4];
        noise_block(key, group * NOISE_LANES + lane, words);
        for (int i = 0; i < 4; i++)
            out[i * NOISE_LANES + lane] = noise_uniform(words[i]);
    }
}

static void normal_group(uint64_t key, uint64_t group, float *out)
{
    for (int lane = 0; lane < NOISE_LANES; lane++) {
        uint32_t words[4];
        noise_block(key, group * NOISE_LANES + lane, words);
        for (int i = 0; i < 4; i += 2)
            noise_normals(words[i], words[i + 1], &out[i * NOISE_LANES + lane],
                          &out[(i + 1) * NOISE_LANES + lane]);
    }
}

static void uniform_c(uint64_t key, uint64_t first, size_t count, float *out)
{
    noise_fill(uniform_group, key, first, count, out);
}

static void normal_c(uint64_t key, uint64_t first, size_t count, float *out)
{
    noise_fill(normal_group, key, first, count, out);
}

void noise_dsp_init(struct noise_dsp *dsp, unsigned cpu)
{
    *dsp = (struct noise_dsp){uniform_c, normal_c};
#ifdef HAVE_X86
    if (cpu & CPU_AVX2)
        noise_dsp_init_avx2(dsp);
#else
    (void)cpu;
#endif
}
