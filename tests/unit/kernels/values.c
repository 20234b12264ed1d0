#include <math.h>

#include "kernels/dsp.h"
#include "kernels/values/values.h"
#include "tests/unit/harness.h"

#define AREA (224 * 224)

/* From -4 to 4. Some have so few bits that they lie halfway between two 16-bit floats. */
static float *random_values(size_t count)
{
    float *values = harness_buffer(count * sizeof(float), sizeof(float));
    for (size_t i = 0; i < count; i++)
        values[i] = (float)((int32_t)harness_random() & -(1 << harness_between(0, 24))) * 0x1p-29f;
    return values;
}

static float *values_for(enum pixel_type type, size_t count)
{
    static const float odd[] = {INFINITY, -INFINITY, NAN, -NAN, 1e-7f, 65520, 3.4e38f, -0.0f};
    float *values = random_values(count);
    for (size_t i = 0; i < count && type == PIXEL_UINT8; i++)
        values[i] = (float)harness_between(0, 4 * 255) / 4;
    if (type != PIXEL_UINT8)
        values[harness_random() % count] = odd[harness_random() % 8];
    return values;
}

KERNEL_TEST(values, stores)
{
    struct values_dsp fast;
    struct dsp dsp;
    values_dsp_init(&fast, cpu);
    dsp_init(&dsp, cpu);
    for (int round = 0; round < 640; round++) {
        struct store store = {.type = round & 3,
                              .layout = round >> 2 & 1,
                              .gray = round >> 3 & 1,
                              .shared = round >> 4 & 1};
        size_t count = round >> 5 & 1 ? 64 : harness_between(1, 80);
        size_t plane = count * pixel_size(store.type), size = plane * store_channels(&store);
        const float *in[3];
        for (int c = 0; c < 3; c++)
            in[c] = values_for(store.type, count);
        void *expected = harness_buffer(size, 4);
        void *actual = harness_buffer(size, count == 64 ? 64 : pixel_size(store.type));
        values_c.store_row(&store, in, count, expected, plane);
        fast.store_row(&store, in, count, actual, plane);
        dsp.store_fence();
        ASSERT_SAME_BYTES(expected, actual, size, "round %d, %zu pixels", round, count);
        harness_release();
    }
}

static void run_all(const struct values_dsp *dsp, const float *in, const float *normals,
                    size_t count, struct jitter jitter, float *out, uint8_t *levels)
{
    dsp->reverse(in, count, out);
    dsp->normalize(out, count, 0.4f, 2.3f);
    dsp->jitter(out, normals, count, jitter);
    dsp->blend(out, in, count, (float[]){0.3f, 0.7f});
    memcpy(levels, in, count);
    jitter.sigma *= 255;
    dsp->jitter_levels(levels, normals, count, jitter);
}

KERNEL_TEST(values, arithmetic)
{
    struct values_dsp fast;
    values_dsp_init(&fast, cpu);
    for (size_t count = 1; count < 100; count++) {
        float *in = random_values(count), *normals = random_values(count);
        float *expected = random_values(count), *actual = random_values(count);
        uint8_t *plain_levels = harness_buffer(count, 1), *levels = harness_buffer(count, 1);
        struct jitter jitter = {0.1f, 0.3f, harness_random() & 1};
        run_all(&values_c, in, normals, count, jitter, expected, plain_levels);
        run_all(&fast, in, normals, count, jitter, actual, levels);
        ASSERT_SAME_BYTES(expected, actual, count * sizeof(float), "%zu values", count);
        ASSERT_SAME_BYTES(plain_levels, levels, count, "%zu levels", count);
        harness_release();
    }
}

KERNEL_BENCH(values, images)
{
    static const char *const types[] = {"float16", "bfloat16", "float32", "uint8"};
    struct values_dsp dsp;
    values_dsp_init(&dsp, cpu);
    float *in = values_for(PIXEL_UINT8, 3 * AREA), *out = random_values(3 * AREA);
    struct jitter jitter = {0, 0.1f, true};
    BENCH ("reverse 3 x 224 x 224")
        dsp.reverse(in, 3 * AREA, out);
    BENCH ("normalize 3 x 224 x 224")
        dsp.normalize(out, 3 * AREA, 0.5f, 1);
    BENCH ("blend 3 x 224 x 224")
        dsp.blend(out, in, 3 * AREA, (float[]){0.5f, 0.5f});
    BENCH ("jitter 3 x 224 x 224")
        dsp.jitter(out, in, 3 * AREA, jitter);
    BENCH ("jitter levels 3 x 224 x 224")
        dsp.jitter_levels((uint8_t *)out, in, 3 * AREA, jitter);
    for (int type = 0; type < 4; type++)
        BENCH ("store values 224 x 224, %s NHWC", types[type])
            dsp.store_row(&(struct store){.type = type},
                          (const float *[]){in, in + AREA, in + 2 * AREA}, AREA, out, 0);
}
