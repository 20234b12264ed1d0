/* struct color_dsp. */
#include "kernels/color/dsp.h"
#include "tests/unit/harness.h"

#define AREA (224 * 224)

/* Three planes for the kernel under test, and a copy for plain C. */
struct trial {
    struct color_dsp dsp;
    size_t count;
    uint8_t *expected[3], *actual[3];
};

/* A span below 256 makes pale colours, among which equal channels are common. */
static struct trial new_trial(unsigned cpu, size_t count, int span)
{
    struct trial trial = {.count = count};
    harness_release();
    color_dsp_init(&trial.dsp, cpu);
    for (int c = 0; c < 3; c++) {
        trial.actual[c] = harness_buffer(count, 1);
        for (size_t i = 0; c > 0 && span < 256 && i < count; i++)
            trial.actual[c][i] = color_clamp(trial.actual[0][i] + trial.actual[c][i] % span);
        trial.expected[c] = memcpy(harness_buffer(count, 1), trial.actual[c], count);
    }
    return trial;
}

static void compare(const struct trial *trial, const char *kernel, double argument)
{
    for (int c = 0; c < 3; c++)
        ASSERT_SAME_BYTES(trial->expected[c], trial->actual[c], trial->count,
                          "%s by %.9g, %zu levels, plane %d", kernel, argument, trial->count, c);
}

KERNEL_TEST(color, tables_and_folds)
{
    for (int threshold = 0; threshold <= 256; threshold++) {
        struct trial t = new_trial(cpu, threshold + 1, 256);
        uint8_t *table = harness_buffer(256, 1), mask = harness_random();
        color_dsp_c.look_up(t.expected[0], t.expected[0], t.count, table);
        t.dsp.look_up(t.actual[0], t.actual[0], t.count, table);
        color_dsp_c.fold(t.expected[1], t.count, threshold, mask);
        t.dsp.fold(t.actual[1], t.count, threshold, mask);
        compare(&t, "look_up and fold", threshold);
    }
}

KERNEL_TEST(color, statistics)
{
    for (size_t count = 1; count < 200; count++) {
        struct trial t = new_trial(cpu, count, 256);
        uint32_t counts[256] = {0};
        uint8_t range[2] = {255, 0};
        uint64_t sum = t.dsp.sum(t.actual[0], count);
        t.dsp.histogram(t.actual[0], count, counts);
        t.dsp.extremes(t.actual[0], count, range);
        ck_assert(counts[range[0]] && counts[range[1]]);
        for (size_t i = 0; i < count; i++) {
            sum -= t.actual[0][i];
            counts[t.actual[0][i]] -= t.actual[0][i] >= range[0] && t.actual[0][i] <= range[1];
        }
        ck_assert_uint_eq(sum, 0);
        ASSERT_SAME_BYTES((uint32_t[256]){0}, counts, sizeof(counts), "%zu levels", count);
    }
}

KERNEL_TEST(color, luma_and_smooth)
{
    for (int round = 0; round < 70; round++) {
        struct trial t = new_trial(cpu, 1000 + round, round % 3 ? 256 : 2);
        color_dsp_c.luma(t.expected, t.expected[0], t.count, round % 2);
        t.dsp.luma(t.actual, t.actual[0], t.count, round % 2);
        color_dsp_c.smooth(t.expected[1] + 101, 100, t.expected[2], t.count - 202);
        t.dsp.smooth(t.actual[1] + 101, 100, t.actual[2], t.count - 202);
        compare(&t, "luma and smooth", round % 2);
    }
}

/* Round factors are the ones whose products lie next to whole numbers. */
KERNEL_TEST(color, blend)
{
    static const double extremes[] = {64, -64, 63.7123, -63.7123, 64.5, 1e-7, -1e-7, 1e300};
    for (int round = 0; round < 600; round++) {
        struct trial t = new_trial(cpu, 500 + round, 256);
        double factor = round < 8   ? extremes[round]
                        : round % 2 ? harness_between(-50, 250) / 100.0
                                    : harness_random() * 0x1p-31;
        for (enum blend_form form = BLEND_PILLOW; form <= BLEND_TENSOR_SHARPNESS; form++) {
            struct blend blend = blend_plan(factor, form);
            uint8_t *base = harness_buffer(t.count, 1);
            color_dsp_c.blend(t.expected[form], base, t.count, blend);
            t.dsp.blend(t.actual[form], base, t.count, blend);
        }
        compare(&t, "blend", factor);
    }
}

KERNEL_TEST(color, hue)
{
    for (int steps = 0; steps < 256; steps++) {
        struct trial t = new_trial(cpu, 1000 + steps, 4 << steps % 7);
        color_dsp_c.hue(t.expected, t.count, steps);
        t.dsp.hue(t.actual, t.count, steps);
        compare(&t, "hue", steps);
        float turn = (float)steps / 256 - 0.5F;
        color_dsp_c.tensor_hue(t.expected, t.count, turn);
        t.dsp.tensor_hue(t.actual, t.count, turn);
        compare(&t, "tensor_hue", turn);
    }
}

KERNEL_BENCH(color, planes)
{
    struct color_dsp dsp;
    color_dsp_init(&dsp, cpu);
    uint8_t *in = harness_buffer(3 * AREA, 64), *out = harness_buffer(3 * AREA, 64);
    uint8_t *rgb[3] = {in, in + AREA, in + 2 * AREA}, range[2] = {255, 0};
    uint32_t counts[256] = {0};
    BENCH ("look_up, 224 x 224 x 3")
        dsp.look_up(in, out, 3 * AREA, in);
    BENCH ("histogram")
        dsp.histogram(in, 3 * AREA, counts);
    BENCH ("extremes")
        dsp.extremes(in, 3 * AREA, range);
    BENCH ("sum")
        dsp.sum(in, 3 * AREA);
    BENCH ("fold")
        dsp.fold(out, 3 * AREA, 128, 255);
    BENCH ("smooth")
        dsp.smooth(in + 225, 224, out, 3 * AREA - 450);
    for (int tensor = 0; tensor < 2; tensor++) {
        const char *kind = tensor ? ", tensor" : "";
        BENCH ("luma%s", kind)
            dsp.luma(rgb, out, AREA, tensor);
        BENCH ("blend%s", kind)
            dsp.blend(out, in, 3 * AREA, blend_plan(1.2345, tensor ? BLEND_TENSOR : BLEND_PILLOW));
    }
    BENCH ("hue")
        dsp.hue(rgb, AREA, 20);
    BENCH ("hue, tensor")
        dsp.tensor_hue(rgb, AREA, 0.08F);
}
