/* dsp.mirror_row. */
#include "kernels/dsp.h"
#include "tests/unit/harness.h"

KERNEL_TEST(mirror, every_width)
{
    struct dsp dsp;
    dsp_init(&dsp, cpu);
    for (int width = 1; width <= 100; width++) {
        uint8_t *in = harness_buffer(width, 1), *out = harness_buffer(width, 1), expected[100];
        for (int x = 0; x < width; x++)
            expected[x] = in[width - 1 - x];
        dsp.mirror_row(in, width, out);
        ASSERT_SAME_BYTES(expected, out, width, "width %d", width);
        harness_release();
    }
}

KERNEL_BENCH(mirror, row)
{
    struct dsp dsp;
    dsp_init(&dsp, cpu);
    uint8_t *in = harness_buffer(500, 64), *out = harness_buffer(500, 64);
    BENCH ("mirror_row, 500 pixels")
        dsp.mirror_row(in, 500, out);
}
