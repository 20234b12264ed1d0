/* struct sums_dsp. */
#include "kernels/warp/sums.h"
#include "tests/unit/harness.h"

static float *random_sums(size_t count)
{
    float *sums = harness_buffer(count * sizeof(float), sizeof(float));
    for (size_t i = 0; i < count; i++)
        sums[i] = (float)harness_between(0, 30000) / 100;
    return sums;
}

KERNEL_TEST(sums, every_count)
{
    struct sums_dsp dsp[2];
    sums_dsp_init(&dsp[0], 0);
    sums_dsp_init(&dsp[1], cpu);
    for (size_t count = 1; count <= 150; count++) {
        int taps = harness_between(1, 9), step = harness_between(1, 20);
        float *in = random_sums(count + (taps - 1) * step), *weights = random_sums(taps), *sums[2];
        uint8_t *levels = harness_buffer(count, 1), *whole[2];
        for (int i = 0; i < 2; i++) {
            dsp[i].convolve(in, step, weights, taps, sums[i] = random_sums(count), count);
            dsp[i].add_levels(sums[i], levels, weights[0], count);
            dsp[i].truncate(in, whole[i] = harness_buffer(count, 1), count);
        }
        ASSERT_SAME_BYTES(sums[0], sums[1], count * sizeof(float), "%zu sums", count);
        ASSERT_SAME_BYTES(whole[0], whole[1], count, "%zu levels", count);
        harness_release();
    }
}

KERNEL_BENCH(sums, plane)
{
    enum {
        COUNT = 224 * 224
    };
    struct sums_dsp dsp;
    sums_dsp_init(&dsp, cpu);
    float *in = random_sums(COUNT + 40), *sums = random_sums(COUNT);
    uint8_t *levels = harness_buffer(COUNT, 64);
    BENCH ("add_levels 224 x 224")
        dsp.add_levels(sums, levels, 1e-3f, COUNT);
    BENCH ("truncate 224 x 224")
        dsp.truncate(in, levels, COUNT);
    BENCH ("convolve 224 x 224, 41 taps")
        dsp.convolve(in, 1, in, 41, sums, COUNT);
}
