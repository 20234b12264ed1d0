/* kernels/window/. */
#include "kernels/window/filters.h"
#include "tests/unit/harness.h"

static const char *const names[] = {"box", "median", "sparse", "separable"};

static struct window random_window(enum window_kind kind, int size)
{
    struct window window = {.kind = kind, .size = size, .count = size};
    window.halves_up = harness_between(0, 1);
    for (int i = 0; i < size; i++) {
        window.weights[i] = (float)harness_between(-8, 24) / (float)(8 * (size + 1));
        window.columns[i] = harness_between(0, size - 1);
        window.rows[i] = harness_between(0, size - 1);
    }
    return window;
}

static struct planes random_plane(int width, int height)
{
    int stride = width + harness_between(0, 5);
    uint8_t *levels = harness_buffer(stride * (height - 1) + width + ROW_SLACK, 1);
    return (struct planes){{levels}, stride, width, height, 1};
}

static uint8_t *filtered(unsigned cpu, const struct window *window, const struct planes *in)
{
    struct window_dsp dsp;
    window_dsp_init(&dsp, cpu);
    uint8_t *out = harness_buffer(in->width * in->height + WINDOW_STEP, 1);
    void *scratch = harness_buffer(window_scratch_size(window, in->width, in->height), 64);
    window_filter(&dsp, window, in, 0, out, scratch);
    return out;
}

/* Levels that are all high bring the sums to their limits. */
static void compare(unsigned cpu, enum window_kind kind, int size, int width, int height, int high)
{
    struct window window = random_window(kind, size);
    struct planes in = random_plane(width, height);
    for (int i = 0; i < in.stride * (height - 1) + width; i++)
        in.data[0][i] |= high;
    uint8_t *expected = filtered(0, &window, &in), *actual = filtered(cpu, &window, &in);
    ASSERT_SAME_BYTES(expected, actual, width * height, "%s of %d on %d x %d", names[kind], size,
                      width, height);
    harness_release();
}

KERNEL_TEST(window, sizes)
{
    static const int widths[] = {1, 2, 7, 31, 32, 33, 64, 65, 130};
    for (int kind = WINDOW_BOX; kind <= WINDOW_SEPARABLE; kind++) {
        for (int size = 1; size <= 19; size += 2)
            for (size_t i = 0; i < sizeof(widths) / sizeof(*widths); i++)
                compare(cpu, kind, size, widths[i], harness_between(1, 12), i % 3 ? 0 : 0xe6);
        compare(cpu, kind, 3, 70, 50, 0);
        compare(cpu, kind, MAX_WINDOW, 40, 3, 0);
        compare(cpu, kind, MAX_WINDOW, 3, 5, 0xfe);
    }
}

KERNEL_BENCH(window, plane)
{
    enum {
        SIDE = 224
    };
    static const int sizes[] = {3, 5, 7, 11, 13, 23};
    struct window_dsp dsp;
    window_dsp_init(&dsp, cpu);
    struct planes in = random_plane(SIDE, SIDE);
    uint8_t *out = harness_buffer(SIDE * SIDE + WINDOW_STEP, 64);
    for (int kind = WINDOW_BOX; kind <= WINDOW_SEPARABLE; kind++) {
        for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
            struct window window = random_window(kind, sizes[i]);
            void *scratch = harness_buffer(window_scratch_size(&window, SIDE, SIDE), 64);
            BENCH ("%s of %d, a plane of %d x %d", names[kind], sizes[i], SIDE, SIDE)
                window_filter(&dsp, &window, &in, 0, out, scratch);
        }
    }
}
