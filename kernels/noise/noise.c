#include "kernels/cpu.h"
#include "kernels/noise/field.h"

/* Where the first word of a run's block goes. */
static size_t place_of(size_t block)
{
    return block / NOISE_LANES * NOISE_GROUP + block % NOISE_LANES;
}

static void uniform_groups(uint64_t key, uint64_t first, size_t groups, float *out)
{
    for (size_t block = 0; block < groups * NOISE_LANES; block++) {
        uint32_t words[4];
        noise_block(key, first * NOISE_LANES + block, words);
        for (int i = 0; i < 4; i++)
            out[place_of(block) + i * NOISE_LANES] = noise_uniform(words[i]);
    }
}

static void normal_groups(uint64_t key, uint64_t first, size_t groups, float *out)
{
    for (size_t block = 0; block < groups * NOISE_LANES; block++) {
        uint32_t words[4];
        float *at = out + place_of(block);
        noise_block(key, first * NOISE_LANES + block, words);
        noise_normals(words[0], words[1], at, at + NOISE_LANES);
        noise_normals(words[2], words[3], at + 2 * NOISE_LANES, at + 3 * NOISE_LANES);
    }
}

static void uniform_c(uint64_t key, uint64_t first, size_t count, float *out)
{
    noise_fill(uniform_groups, key, first, count, out);
}

static void normal_c(uint64_t key, uint64_t first, size_t count, float *out)
{
    noise_fill(normal_groups, key, first, count, out);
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
