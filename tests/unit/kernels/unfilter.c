/* dsp.unfilter_row, against the wording of PNG's standard. */
#include <stdlib.h>

#include "kernels/dsp.h"
#include "tests/unit/harness.h"

static int predict(enum row_filter filter, int left, int up, int corner)
{
    int guess = left + up - corner;
    int to_left = abs(guess - left), to_up = abs(guess - up), to_corner = abs(guess - corner);
    int nearest = to_up <= to_corner ? up : corner;
    if (to_left <= to_up && to_left <= to_corner)
        nearest = left;
    return (int[ROW_FILTERS]){0, left, up, (left + up) / 2, nearest}[filter];
}

KERNEL_TEST(unfilter, every_filter_and_step)
{
    struct dsp dsp;
    dsp_init(&dsp, cpu);
    for (int trial = 0; trial < 2000; trial++) {
        int filter = trial % ROW_FILTERS, step = harness_between(1, 8);
        int pixels = harness_between(0, 100), size = pixels * step;
        int mask = trial % 2 ? 0xff : 0x07; /* near levels make ties */
        uint8_t *above = harness_buffer(size + ROW_SLACK, 1);
        uint8_t *row = harness_buffer(size + ROW_SLACK, 1);
        uint8_t *expected = harness_buffer(size + ROW_SLACK, 1);
        memcpy(expected, row, size + ROW_SLACK);
        for (int i = 0; i < size; i++) {
            above[i] &= mask;
            expected[i] &= mask;
            int left = i < step ? 0 : expected[i - step], corner = i < step ? 0 : above[i - step];
            row[i] = (uint8_t)(expected[i] - predict(filter, left, above[i], corner));
        }
        dsp.unfilter_row(filter, row, above, pixels, step);
        ASSERT_SAME_BYTES(expected, row, size + ROW_SLACK, "filter %d, step %d", filter, step);
        harness_release();
    }
}

KERNEL_BENCH(unfilter, paeth)
{
    struct dsp dsp;
    dsp_init(&dsp, cpu);
    uint8_t *above = harness_buffer(1500 + ROW_SLACK, 1),
            *row = harness_buffer(1500 + ROW_SLACK, 1);
    BENCH ("Paeth, 500 RGB pixels")
        dsp.unfilter_row(ROW_FILTER_PAETH, row, above, 500, 3);
}
