/* dsp.split_rgbx. */
#include "kernels/dsp.h"
#include "tests/unit/harness.h"

KERNEL_TEST(split, every_width)
{
    struct dsp dsp;
    dsp_init(&dsp, cpu);
    for (int width = 1; width <= 130; width++) {
        uint8_t *rgbx = harness_buffer(4 * width + ROW_SLACK, 1), *planes[3], expected[130];
        for (int c = 0; c < 3; c++)
            planes[c] = harness_buffer(width + ROW_SLACK, 1);
        dsp.split_rgbx(rgbx, width, planes[0], planes[1], planes[2]);
        for (int c = 0; c < 3; c++) {
            for (int x = 0; x < width; x++)
                expected[x] = rgbx[4 * x + c];
            ASSERT_SAME_BYTES(expected, planes[c], width, "width %d, channel %d", width, c);
        }
        harness_release();
    }
}

KERNEL_BENCH(split, row)
{
    enum {
        WIDTH = 500,
        PITCH = WIDTH + ROW_SLACK
    };
    struct dsp dsp;
    dsp_init(&dsp, cpu);
    uint8_t *rgbx = harness_buffer(4 * PITCH, 64), *out = harness_buffer(3 * PITCH, 64);
    BENCH ("split_rgbx, %d pixels", WIDTH)
        dsp.split_rgbx(rgbx, WIDTH, out, out + PITCH, out + 2 * PITCH);
}
