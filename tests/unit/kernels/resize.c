/* dsp.weigh, dsp.resize_across and dsp.resize_down, against plain C. */
#include <stdlib.h>

#include "kernels/dsp.h"
#include "tests/unit/harness.h"
#include "tests/unit/kernels/inputs.h"

#define AXIS_FORMAT "%d to %d, outputs %d+%d, filter %d, reverse %d"
#define AXIS_FIELDS(a) (a).in, (a).out, (a).start, (a).count, (a).filter, (a).reverse

/* Ratios from 1/4 to 16 are common, since the kernels change method among them. */
static struct axis random_axis(void)
{
    struct axis axis = {
        .out = random_side(300), .filter = harness_between(0, 3), .reverse = harness_random() & 1};
    axis.resizer = harness_between(RESIZER_PILLOW_13, RESIZER_TORCH_CORNERS);
    axis.in = harness_random() % 4 ? 1 + axis.out * random_side(256) / 16 : random_side(3000);
    struct span span = random_span(axis.out);
    axis.start = span.start;
    axis.count = span.count;
    return axis;
}

static struct taps make_taps(const struct dsp *dsp, const struct axis *axis)
{
    struct taps taps;
    taps_init(&taps, harness_buffer(taps_size(axis), 64), dsp, axis);
    return taps;
}

static struct across make_across(const struct dsp *dsp, const struct axis *axis)
{
    struct across across = {.taps = make_taps(dsp, axis)};
    across.packed = harness_buffer(across_packed_size(axis->count, across.taps.most), 64);
    dsp->plan_across(&across);
    return across;
}

/* The SIMD kernels split weights on the strength of the last condition. */
static bool is_sound(const struct taps *taps, int output)
{
    int total = 0, size = 0, length = taps->length[output];
    for (int tap = 0; tap < length; tap++) {
        total += taps_weights(taps, output)[tap * TAP_GROUP];
        size += abs(taps_weights(taps, output)[tap * TAP_GROUP]);
    }
    return length >= 1 && taps->first[output] >= 0 &&
           taps->first[output] + length <= taps->inputs &&
           abs(total - (1 << WEIGHT_BITS)) <= (length << (WEIGHT_BITS - taps->bits)) / 2 &&
           size < 1.9 * (1 << WEIGHT_BITS);
}

KERNEL_TEST(resize, weigh)
{
    struct dsp plain, fast;
    dsp_init(&plain, 0);
    dsp_init(&fast, cpu);
    for (int round = 0; round < 1000; round++) {
        struct axis axis = random_axis();
        struct taps expected = make_taps(&plain, &axis), actual = make_taps(&fast, &axis);
        ASSERT_SAME_BYTES(expected.weights, actual.weights,
                          sizeof(int32_t) * taps_groups(axis.count) * TAP_GROUP * expected.most,
                          AXIS_FORMAT, AXIS_FIELDS(axis));
        for (int i = 0; i < axis.count; i++)
            if (!is_sound(&actual, i))
                ck_abort_msg("output %d of " AXIS_FORMAT, i, AXIS_FIELDS(axis));
        harness_release();
    }
}

static void check_across(const struct dsp *plain, const struct dsp *fast, const struct axis *axis)
{
    enum {
        MOST_ROWS = 7
    };
    struct across reference = make_across(plain, axis), across = make_across(fast, axis);
    const uint8_t *in[MOST_ROWS];
    uint8_t *expected[MOST_ROWS], *actual[MOST_ROWS];
    int rows = harness_between(1, MOST_ROWS);
    for (int row = 0; row < rows; row++) {
        in[row] = random_levels(across.taps.inputs + ROW_SLACK);
        expected[row] = harness_buffer(axis->count, 1);
        actual[row] = harness_buffer(taps_groups(axis->count) * TAP_GROUP, 1);
    }
    plain->resize_across(&reference, in, expected, rows);
    fast->resize_across(&across, in, actual, rows);
    for (int row = 0; row < rows; row++)
        ASSERT_SAME_BYTES(expected[row], actual[row], axis->count, AXIS_FORMAT, AXIS_FIELDS(*axis));
    harness_release();
}

KERNEL_TEST(resize, across)
{
    struct dsp plain, fast;
    dsp_init(&plain, 0);
    dsp_init(&fast, cpu);
    for (int round = 0; round < 1500; round++) {
        struct axis axis = random_axis();
        check_across(&plain, &fast, &axis);
    }
    /* Every length up to a ratio of 18, so that each method meets the edge of its reach. */
    for (int in = 1; in <= 18 * 37; in++)
        for (enum filter filter = 0; filter <= FILTER_LANCZOS; filter++)
            check_across(&plain, &fast,
                         &(struct axis){in, 37, 0, 37, filter, in & 1, RESIZER_PILLOW_13});
}

KERNEL_TEST(resize, down)
{
    struct dsp plain, fast;
    dsp_init(&plain, 0);
    dsp_init(&fast, cpu);
    for (int round = 0; round < 1500; round++) {
        struct axis axis = random_axis();
        axis.count = 1;
        struct taps taps = make_taps(&plain, &axis);
        if (taps.most > MAX_DOWN_TAPS)
            continue;
        int size = 32 * harness_between(1, 9);
        const uint8_t *in[MAX_DOWN_TAPS];
        for (int tap = 0; tap < taps.most; tap++)
            in[tap] = random_levels(size + ROW_SLACK);
        uint8_t *expected = harness_buffer(size, 1), *actual = harness_buffer(size, 1);
        plain.resize_down(in, taps.weights, taps.most, expected, size);
        fast.resize_down(in, taps.weights, taps.most, actual, size);
        ASSERT_SAME_BYTES(expected, actual, size, AXIS_FORMAT, AXIS_FIELDS(axis));
        harness_release();
    }
}

KERNEL_BENCH(resize, weigh)
{
    static const char *const names[] = {"bilinear", "nearest", "bicubic", "Lanczos"};
    struct dsp dsp;
    dsp_init(&dsp, cpu);
    for (enum filter filter = 0; filter <= FILTER_LANCZOS; filter++) {
        struct axis axis = {300, 224, 0, 224, filter, false, RESIZER_PILLOW_13};
        struct across across = make_across(&dsp, &axis);
        void *memory = harness_buffer(taps_size(&axis), 64);
        BENCH ("taps_init and plan_across, 300 to 224, %s", names[filter]) {
            taps_init(&across.taps, memory, &dsp, &axis);
            dsp.plan_across(&across);
        }
    }
}

KERNEL_BENCH(resize, across)
{
    enum {
        ROWS = 24
    };
    static const int widths[] = {200, 300, 400, 500, 850, 1200, 3000};
    struct dsp dsp;
    dsp_init(&dsp, cpu);
    for (size_t i = 0; i < sizeof widths / sizeof *widths; i++) {
        struct across across =
            make_across(&dsp, &(struct axis){widths[i], 224, 0, 224, FILTER_BILINEAR, false,
                                             RESIZER_PILLOW_13});
        const uint8_t *in[ROWS], *source = harness_buffer(ROWS * widths[i] + ROW_SLACK, 64);
        uint8_t *out[ROWS], *target = harness_buffer(ROWS * 224, 64);
        for (int row = 0; row < ROWS; row++) {
            in[row] = source + row * widths[i];
            out[row] = target + row * 224;
        }
        BENCH ("resize_across, %d rows of %d to 224, %d taps", ROWS, widths[i], across.taps.most)
            dsp.resize_across(&across, in, out, ROWS);
    }
}

KERNEL_BENCH(resize, down)
{
    enum {
        SIZE = 3 * 224,
        MOST = 24
    };
    struct dsp dsp;
    dsp_init(&dsp, cpu);
    const uint8_t *in[MOST];
    int32_t weights[MOST * TAP_GROUP];
    for (int tap = 0; tap < MOST; tap++) {
        in[tap] = harness_buffer(SIZE + ROW_SLACK, 64);
        weights[tap * TAP_GROUP] = (1 << WEIGHT_BITS) / MOST;
    }
    uint8_t *out = harness_buffer(SIZE, 64);
    for (int taps = 2; taps <= MOST; taps += taps < 6 ? 1 : taps)
        BENCH ("resize_down, %d levels, %d taps", SIZE, taps)
            dsp.resize_down(in, weights, taps, out, SIZE);
}
