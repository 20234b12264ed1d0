#include "kernels/noise/field.h"
#include "tests/unit/harness.h"

#define LONGEST 2500

KERNEL_TEST(noise, any_run_of_a_field)
{
    struct noise_dsp plain, fast;
    noise_dsp_init(&plain, 0);
    noise_dsp_init(&fast, cpu);
    for (int round = 0; round < 60; round++) {
        uint64_t key, first;
        harness_fill(&key, sizeof key);
        harness_fill(&first, sizeof first);
        first = first >> harness_between(20, 63) & -NOISE_GROUP;
        int skipped = harness_between(0, 70), count = harness_between(0, LONGEST - skipped);
        float whole[LONGEST], *part = harness_buffer(count * sizeof(float), sizeof(float));
        (round & 1 ? plain.normal : plain.uniform)(key, first, LONGEST, whole);
        (round & 1 ? fast.normal : fast.uniform)(key, first + skipped, count, part);
        ASSERT_SAME_BYTES(whole + skipped, part, count * sizeof(float), "round %d", round);
        harness_release();
    }
}

KERNEL_TEST(noise, normals_are_box_and_mullers)
{
    static const uint32_t edges[] = {0, 0x100, 0x1fffffff, 0x20000000, 0x80000000, 0xffffffff};
    double worst = 0;
    for (int i = 0; i < 20000; i++) {
        uint32_t u = i < 36 ? edges[i / 6] : harness_random();
        uint32_t v = i < 36 ? edges[i % 6] : harness_random();
        double radius = sqrt(-2 * log(1.0 - noise_uniform(u))), angle = 2 * M_PI * noise_uniform(v);
        float x, y;
        noise_normals(u, v, &x, &y);
        double error = hypot(x - radius * cos(angle), y - radius * sin(angle));
        worst = error <= worst ? worst : error;
        ck_assert(!isnan(error));
    }
    ck_assert_double_lt(worst, 1e-6);
}

KERNEL_BENCH(noise, fields)
{
    struct noise_dsp dsp;
    noise_dsp_init(&dsp, cpu);
    size_t count = 3 * 224 * 224;
    float *out = harness_buffer(count * sizeof(float), 64);
    BENCH ("uniform 3 x 224 x 224")
        dsp.uniform(1, 0, count, out);
    BENCH ("normal 3 x 224 x 224")
        dsp.normal(1, 0, count, out);
}
