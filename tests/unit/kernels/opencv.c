/* OpenCV's resize and remap, and the transpose. */
#include "kernels/opencv/remap.h"
#include "kernels/opencv/resize.h"
#include "kernels/transpose.h"
#include "tests/unit/kernels/inputs.h"

static const char *const filter_names[] = {"nearest",  "linear",       "cubic",        "area",
                                           "lanczos4", "linear-exact", "nearest-exact"};

static struct planes planes_in(uint8_t *data, int width, int height)
{
    int area = width * height;
    return (struct planes){{data, data + area, data + 2 * area}, width, width, height, 3};
}

static struct cv_scaling scaling_to(const struct planes *in, int width, int height, int filter)
{
    return (struct cv_scaling){{in->width, width, (double)width / in->width},
                               {in->height, height, (double)height / in->height},
                               filter};
}

KERNEL_TEST(opencv, resize)
{
    struct cv_resize_dsp dsps[2];
    cv_resize_dsp_init(&dsps[0], 0);
    cv_resize_dsp_init(&dsps[1], cpu);
    for (int round = 0; round < 700; round++) {
        int width = random_side(70), height = random_side(12);
        bool blocks = round % 5 == 0;
        int in_width = blocks ? width * harness_between(1, 6) : random_side(300);
        int in_height = blocks ? height * harness_between(1, 3) : random_side(30);
        struct planes in =
            planes_in(random_levels(3 * in_width * in_height + ROW_SLACK), in_width, in_height);
        struct cv_scaling scaling = scaling_to(&in, width, height, round % 7);
        struct planes out[2];
        for (int i = 0; i < 2; i++) {
            out[i] = planes_in(harness_buffer(3 * width * height, 1), width, height);
            cv_resize(&dsps[i], &scaling, &in, &out[i],
                      harness_buffer(cv_resize_size(&scaling), 64));
        }
        ASSERT_SAME_BYTES(out[0].data[0], out[1].data[0], 3 * width * height,
                          "%s, %d x %d to %d x %d", filter_names[round % 7], in_width, in_height,
                          width, height);
        harness_release();
    }
}

KERNEL_BENCH(opencv, resize)
{
    struct cv_resize_dsp dsp;
    cv_resize_dsp_init(&dsp, cpu);
    struct planes in = planes_in(harness_buffer(3 * 500 * 375 + ROW_SLACK, 64), 500, 375);
    struct planes out = planes_in(harness_buffer(3 * 224 * 224, 64), 224, 224);
    for (int filter = 0; filter < 7; filter++) {
        struct cv_scaling scaling = scaling_to(&in, 224, 224, filter);
        void *scratch = harness_buffer(cv_resize_size(&scaling), 64);
        BENCH ("cv_resize %s, 500 x 375 to 224 x 224", filter_names[filter])
            cv_resize(&dsp, &scaling, &in, &out, scratch);
    }
}

static struct cv_source random_source(const struct cv_remap_dsp *dsp, int width, int height,
                                      enum pad_mode border)
{
    uint8_t *levels = random_levels(3 * width * height + ROW_SLACK);
    uint32_t *pixels = harness_buffer(4 * width * height + ROW_SLACK, 4);
    struct planes in = planes_in(levels, width, height);
    dsp->interleave((const uint8_t *const *)in.data, width * height, pixels);
    for (int i = 0; i < width * height; i++)
        if (pixels[i] != (uint32_t)(in.data[0][i] | in.data[1][i] << 8 | in.data[2][i] << 16))
            ck_abort_msg("pixel %d is interleaved wrongly", i);
    return (struct cv_source){pixels, width, height, border, harness_random() >> 8, dsp->lanczos};
}

static float *new_places(int count)
{
    return harness_buffer(sizeof(float) * (count + CV_PLACES - 1), 32);
}

/* Mostly in and around the image, often on ties, and now and then far off or not a number. */
static float *random_places(const struct cv_remap_dsp dsps[2], int count, int side)
{
    static const float odd_steps[] = {1e5f, -3e30f, NAN};
    float parts = harness_random() & 1 ? 4 : 997, start = (float)harness_between(-3, side + 3);
    float step = (float)harness_between(-(int)parts, (int)parts) / parts, *places[2];
    bool odd = harness_random() % 16 == 0, snapped = !odd && harness_random() % 4 == 0;
    step = odd ? odd_steps[harness_random() % 3] : step;
    for (int i = 0; i < 2; i++) {
        dsps[i].line(start, step, count, places[i] = new_places(count));
        if (snapped)
            dsps[i].snap(places[i], count, side);
    }
    ASSERT_SAME_BYTES(places[0], places[1], count * sizeof(float), "%g by %g", start, step);
    return places[1];
}

KERNEL_TEST(opencv, remap)
{
    struct cv_remap_dsp dsps[2];
    cv_remap_dsp_init(&dsps[0], 0);
    cv_remap_dsp_init(&dsps[1], cpu);
    for (int round = 0; round < 1500; round++) {
        int count = harness_between(1, 30), filter = round % 5, border = round / 5 % 5;
        struct cv_source source = random_source(&dsps[1], random_side(60), random_side(60), border);
        float *xs = random_places(dsps, count, source.width);
        float *ys = random_places(dsps, count, source.height);
        struct planes out[2];
        for (int i = 0; i < 2; i++) {
            out[i] = planes_in(harness_buffer(3 * count, 1), count, 1);
            cv_sampler_of(&dsps[i], filter)(&source, xs, ys, count, out[i].data);
        }
        ASSERT_SAME_BYTES(out[0].data[0], out[1].data[0], 3 * count, "%s, border %d, %d x %d",
                          filter_names[filter], border, source.width, source.height);
        harness_release();
    }
}

KERNEL_BENCH(opencv, remap)
{
    struct cv_remap_dsp dsp;
    cv_remap_dsp_init(&dsp, cpu);
    struct planes out = planes_in(harness_buffer(3 * 224, 64), 224, 1);
    float *xs = new_places(224), *ys = new_places(224);
    static const enum cv_filter filters[] = {CV_NEAREST, CV_LINEAR, CV_CUBIC, CV_LANCZOS4};
    for (int i = 0; i < 8; i++) {
        struct cv_source source = random_source(&dsp, 224, 224, i & 1 ? PAD_REFLECT : PAD_CONSTANT);
        BENCH ("cv_remap %s, %s, 224 x 224", filter_names[filters[i / 2]],
               i & 1 ? "reflected" : "filled") {
            for (int y = 0; y < 224; y++) {
                dsp.line(45 - 0.342f * (float)y, 0.94f, 224, xs);
                dsp.line(0.94f * (float)y - 31.5f, 0.342f, 224, ys);
                cv_sampler_of(&dsp, filters[i / 2])(&source, xs, ys, 224, out.data);
            }
        }
    }
}

KERNEL_TEST(transpose, plane)
{
    struct transpose_dsp dsp;
    transpose_dsp_init(&dsp, cpu);
    for (int round = 0; round < 100; round++) {
        int width = harness_between(1, 70), height = harness_between(1, 100), stride = width + 3;
        uint8_t *in = harness_buffer(stride * height - 3, 1);
        uint8_t *expected = harness_buffer(width * height, 1);
        uint8_t *actual = harness_buffer(width * height, 1);
        for (int i = 0; i < width * height; i++)
            expected[i] = in[i % height * stride + i / height];
        dsp.plane(in, stride, width, height, actual, height);
        ASSERT_SAME_BYTES(expected, actual, width * height, "%d x %d", width, height);
        harness_release();
    }
}

KERNEL_BENCH(transpose, plane)
{
    struct transpose_dsp dsp;
    transpose_dsp_init(&dsp, cpu);
    uint8_t *in = harness_buffer(500 * 375, 64), *out = harness_buffer(500 * 375, 64);
    BENCH ("transpose, a plane of 500 x 375")
        dsp.plane(in, 500, 500, 375, out, 375);
}
